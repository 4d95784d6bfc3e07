//! Asks about images without building any.

use super::{Builder, Built, built};
use crate::plan::Image;
use crate::{Base, ImageError, Recipe};

impl Builder<'_> {
    /// `None` if the engine has no such image, or does not say.
    pub fn image_id(&self, reference: &str) -> Option<String> {
        self.inspect([reference]).ok()?.map(|[image]| image.id)
    }

    /// The recipe's image, if it has been built and each of the `names` still has its ID. It takes one call.
    pub fn existing(&self, recipe: &Recipe, names: &[(String, String)]) -> Result<Option<Built>, ImageError> {
        let Base::Image(reference) = &recipe.base else { return Ok(None) };
        let draft = self.settings.plan(recipe, &Image::default())?;
        let Some(tag) = self.recall(&self.note(reference, &draft)) else { return Ok(None) };
        let asked = [reference, &tag].into_iter().chain(names.iter().map(|(name, _)| name));
        let found = self.inspect_all(&Vec::from_iter(asked.map(String::as_str)))?.unwrap_or_default();
        let [base, image, named @ ..] = &found[..] else { return Ok(None) };
        let is_current = named.iter().zip(names).all(|(now, (_, id))| now.id == *id)
            && self.settings.plan(recipe, base)?.tag() == tag;
        Ok(is_current.then(|| built(image.clone(), tag, base, true)))
    }
}
