//! The annotation that says who made a Ray object.

use super::edit::{Edit, Source};
use crate::model::{
    metadata::{Field, Metadata},
    names,
    pairs::Pairs,
};

/// `before` is the stored object, on an update. An object that had no creator never gains one.
pub fn creator_edit<'a>(object: &Metadata<'_>, before: Option<&'a Metadata<'_>>, user: &'a str) -> Option<Edit<'a>> {
    let creator =
        before.map_or(Some(user).filter(|user| !user.is_empty()), |before| before.annotations.get(names::CREATOR));
    (object.annotations.get(names::CREATOR) != creator)
        .then(|| Edit::of(Field::Annotation, names::CREATOR, creator.map(Into::into), Source::Record))
}

/// Gives an object the creator that `/mutate` would have, where that hasn't acted: in a file, or in audit mode.
pub fn assume_creator(object: &mut Metadata<'_>, user: &str) {
    let annotations: Pairs<'_> = object.annotations.iter().chain([(names::CREATOR, user)]).collect();
    object.annotations = annotations.into_owned();
}
