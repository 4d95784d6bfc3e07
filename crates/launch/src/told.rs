//! Notices that a user needs to hear only once.

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::digest;

use crate::user::User;

pub(crate) fn tell_once(user: &User<'_>, text: &str) {
    let mark = user.folders.state.join("told").join(digest(text, 24));
    if !mark.exists() {
        user.observer.notice(text);
        let note = || {
            cofferdam_store::make_private(&user.folders.state)?;
            cofferdam_store::make_private(&mark.with_file_name(""))?;
            Ok::<_, cofferdam_store::StoreError>(fs_err::write(&mark, "")?)
        };
        note().or_log("note that the user was told");
    }
}
