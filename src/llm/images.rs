//! Which of a conversation's images go to the endpoint, and finding the one that it refuses.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use base64::Engine;

use crate::config::ImageLimits;
use crate::protocol::Image;
use crate::text::digest;

/// What the limits ask about an image. It is worked out once, since that means decoding it.
#[derive(Clone, Debug, PartialEq)]
pub struct ImageFacts {
    pub digest: String,
    /// Zero where the image's header cannot be read.
    pub longest_side: usize,
}

impl ImageFacts {
    pub fn of(image: &Image) -> Self {
        let bytes = base64::prelude::BASE64_STANDARD
            .decode(&image.base64)
            .unwrap_or_default();
        let longest_side =
            imagesize::blob_size(&bytes).map_or(0, |size| size.width.max(size.height));
        Self {
            digest: digest(bytes),
            longest_side,
        }
    }
}

/// Says for each image, oldest first, whether it is sent.
pub fn choose(images: &[&ImageFacts], limits: &ImageLimits) -> Vec<bool> {
    let max_side = limits.max_side.unwrap_or(usize::MAX);
    let is_acceptable = |image: &ImageFacts| {
        image.longest_side <= max_side && !limits.refused.contains(&image.digest)
    };
    let mut is_sent: Vec<bool> = images.iter().map(|image| is_acceptable(image)).collect();
    let mut max_count = limits.max_count.unwrap_or(usize::MAX);
    if let Some(many) = limits.many {
        let is_large =
            |image: &&ImageFacts| is_acceptable(image) && image.longest_side > many.max_side;
        if images.iter().any(is_large) {
            max_count = max_count.min(many.count);
        }
    }
    let latest_first = is_sent.iter_mut().rev().filter(|is_sent| **is_sent);
    for too_old in latest_first.skip(max_count) {
        *too_old = false;
    }
    is_sent
}

/// Finds a refused image by elimination, since errors rarely say which one they mean. It serves one request.
#[derive(Default)]
pub struct Suspects {
    /// The digests of the images that the endpoint has accepted before.
    accepted: Arc<HashSet<String>>,
    /// The digests of the images that the request has been tried without, one at a time.
    tried: Vec<String>,
}

impl Suspects {
    /// Each try costs a request, so past this many all the new images are left out together.
    const MAX_TRIES: usize = 6;

    pub fn new(accepted: Arc<HashSet<String>>) -> Self {
        Self {
            accepted,
            tried: Vec::new(),
        }
    }

    /// Changes `refused` for the next try, after a request with the images `sent` was refused.
    pub fn try_another(
        &mut self,
        sent: &[ImageFacts],
        refused: &mut BTreeSet<String>,
    ) -> &'static str {
        let is_new = |image: &&ImageFacts| !self.accepted.contains(&image.digest);
        let mut new: Vec<&ImageFacts> = sent.iter().rev().filter(is_new).collect();
        // An image whose header cannot be read is the likeliest, and then the latest.
        new.sort_by_key(|image| image.longest_side > 0);
        let untried = new.iter().find(|image| !self.tried.contains(&image.digest));
        if let Some(image) = untried.filter(|_| self.tried.len() < Self::MAX_TRIES) {
            if let Some(innocent) = self.tried.last() {
                refused.remove(innocent);
            }
            refused.insert(image.digest.clone());
            self.tried.push(image.digest.clone());
            return match self.tried.len() {
                1 => "One image is now only named",
                _ => "Another image instead is now only named",
            };
        }
        let guilty = if new.is_empty() {
            sent.iter().collect()
        } else {
            new
        };
        refused.extend(guilty.iter().map(|image| image.digest.clone()));
        self.tried.clear();
        "The images in this request are now only named"
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::profile::ManyImages;

    fn images(sides: &[usize]) -> Vec<ImageFacts> {
        let facts = |(index, side): (usize, &usize)| ImageFacts {
            digest: index.to_string(),
            longest_side: *side,
        };
        sides.iter().enumerate().map(facts).collect()
    }

    #[test]
    fn a_large_image_limits_the_count_only_while_it_is_there() {
        let many = Some(ManyImages {
            count: 2,
            max_side: 100,
        });
        let limits = ImageLimits {
            max_side: Some(500),
            many,
            ..ImageLimits::default()
        };
        let chosen = |sides: &[usize]| choose(&images(sides).iter().collect::<Vec<_>>(), &limits);
        assert_eq!(chosen(&[10, 10, 900, 10]), [true, true, false, true]);
        assert_eq!(chosen(&[10, 10, 200, 10]), [false, false, true, true]);
    }

    #[test]
    fn elimination_ends_with_only_the_guilty_image_refused() {
        let all = images(&[10, 10, 10]);
        for guilty in &all {
            let mut suspects = Suspects::default();
            let mut refused = BTreeSet::new();
            while !refused.contains(&guilty.digest) {
                let sent: Vec<_> = all
                    .iter()
                    .filter(|image| !refused.contains(&image.digest))
                    .cloned()
                    .collect();
                suspects.try_another(&sent, &mut refused);
            }
            assert_eq!(refused.len(), 1);
        }
    }
}
