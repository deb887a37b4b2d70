//! What came of reading one object, where a failure only makes an answer smaller.

#[derive(Clone, Default)]
pub enum Read<T> {
    Found(T),
    Missing,
    #[default]
    Failed,
}

impl<T> Read<T> {
    pub fn of(object: Option<T>) -> Self {
        object.map_or(Self::Missing, Self::Found)
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Read<U> {
        match self {
            Self::Found(object) => Read::Found(change(object)),
            Self::Missing => Read::Missing,
            Self::Failed => Read::Failed,
        }
    }

    pub fn found(&self) -> Option<&T> {
        if let Self::Found(object) = self { Some(object) } else { None }
    }

    pub fn into_found(self) -> Option<T> {
        if let Self::Found(object) = self { Some(object) } else { None }
    }
}
