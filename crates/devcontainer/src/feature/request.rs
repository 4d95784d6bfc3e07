//! The command line's form of a Feature: `REF[,KEY=VALUE…]`.

use std::str::FromStr;

use super::Options;

#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Request {
    pub reference: String,
    pub options: Options,
}

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("it names no Feature")]
    Empty,
    #[error(
        "`{0}` is not KEY=VALUE; put a whole field that holds a comma in double quotes: REF,\"KEY=a,b\""
    )]
    NotAPair(String),
    #[error("the option `{0}` is given twice")]
    Repeated(String),
    #[error(transparent)]
    Csv(#[from] csv::Error),
}

impl FromStr for Request {
    type Err = RequestError;

    fn from_str(text: &str) -> Result<Self, RequestError> {
        // No argument holds a NUL, so line breaks stay part of their field.
        let mut reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .terminator(csv::Terminator::Any(0))
            .from_reader(text.as_bytes());
        let record = reader.records().next().ok_or(RequestError::Empty)??;
        let mut fields = record.iter();
        let reference = fields
            .next()
            .filter(|field| !field.is_empty())
            .ok_or(RequestError::Empty)?;
        let mut options = Options::new();
        for field in fields {
            let pair = field
                .split_once('=')
                .filter(|(key, _)| !key.trim().is_empty());
            let (key, value) = pair.ok_or_else(|| RequestError::NotAPair(field.to_owned()))?;
            if options
                .insert(key.trim().to_owned(), value.to_owned())
                .is_some()
            {
                return Err(RequestError::Repeated(key.to_owned()));
            }
        }
        Ok(Self {
            reference: reference.to_owned(),
            options,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_quoted_as_in_csv() {
        let request: Request = "\"./a,b\",\"list=x,\"\"y\"\"\", text=one\r\n=two,empty="
            .parse()
            .unwrap();
        assert_eq!(request.reference, "./a,b");
        let options: Vec<_> = request
            .options
            .iter()
            .map(|(k, v)| (k.as_str(), v.as_str()))
            .collect();
        assert_eq!(
            options,
            [("list", "x,\"y\""), ("text", "one\r\n=two"), ("empty", "")]
        );
    }

    #[test]
    fn malformed_requests_are_refused() {
        for text in ["", ",a=b", "x,a", "x,=b", "x,a=\"b,c\"", "x,a=1,a=2"] {
            assert!(text.parse::<Request>().is_err(), "{text}");
        }
    }
}
