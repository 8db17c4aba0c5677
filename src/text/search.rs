//! BM25 ranking, for finding tools and README sections.

use std::collections::HashMap;

use bm25::{SearchEngine, SearchEngineBuilder, Tokenizer};
use parking_lot::Mutex;
use rust_stemmers::{Algorithm, Stemmer};

/// Documents, made ready for any number of searches.
pub struct Index(SearchEngine<u32, u32, Words>);

/// BM25's two parameters.
#[derive(Clone, Copy)]
pub struct Weighting {
    /// The higher it is, the more a word gains by being repeated.
    pub saturation: f32,
    pub length_penalty: f32,
}

impl Weighting {
    pub const USUAL: Self = Self {
        saturation: 1.2,
        length_penalty: 0.75,
    };
}

impl Index {
    pub fn new(documents: Vec<String>, weighting: Weighting) -> Self {
        let with_corpus = SearchEngineBuilder::<u32, u32, Words>::with_tokenizer_and_corpus;
        let builder = with_corpus(Words::default(), documents);
        let builder = builder.k1(weighting.saturation).b(weighting.length_penalty);
        Self(builder.build())
    }

    /// The indexes of the documents that match, best first.
    pub fn rank(&self, query: &str) -> impl Iterator<Item = usize> + use<> {
        let mut found = self.0.search(query, None);
        // Ties come out in hash order, which would make the same search give different results.
        found.sort_by_key(|result| result.document.id);
        found.sort_by(|a, b| b.score.total_cmp(&a.score));
        found.into_iter().map(|result| result.document.id as usize)
    }
}

/// Turns text into the terms that are searched.
#[derive(Default)]
struct Words {
    /// The stem of each word so far, or `None` for a filler. A catalog has few words, and stemming is slow.
    stems: Mutex<HashMap<String, Option<String>>>,
}

const FILLERS: &[&str] = &[
    "a", "all", "an", "and", "are", "as", "at", "be", "by", "do", "does", "each", "for", "from",
    "how", "i", "in", "into", "is", "it", "its", "of", "on", "or", "that", "the", "their", "them",
    "these", "this", "to", "use", "using", "what", "with",
];

impl Tokenizer for Words {
    /// Splits snake_case and camelCase, and scripts that are written without spaces by character.
    fn tokenize(&self, text: &str) -> Vec<String> {
        let mut spaced = String::with_capacity(text.len());
        let mut previous = ' ';
        for c in text.chars() {
            if (previous.is_lowercase() && c.is_uppercase()) || c.max(previous) >= '\u{2E80}' {
                spaced.push(' ');
            }
            spaced.push(c);
            previous = c;
        }
        let mut stems = self.stems.lock();
        let term = |word: &str| match stems.get(word) {
            Some(known) => known.clone(),
            None => stems.entry(word.into()).or_insert(stem(word)).clone(),
        };
        let words = spaced.split(|c: char| !c.is_alphanumeric());
        words.filter_map(term).collect()
    }
}

fn stem(word: &str) -> Option<String> {
    let word = word.to_lowercase();
    let is_telling = !word.is_empty() && !FILLERS.contains(&word.as_str());
    is_telling.then(|| Stemmer::create(Algorithm::English).stem(&word).into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn finds_words_inside_identifiers() {
        let documents = ["list_files", "forecastWeather", "天気を調べる"]
            .map(String::from)
            .to_vec();
        let index = super::Index::new(documents, super::Weighting::USUAL);
        assert!(index.rank("weather forecasts").eq([1]));
        assert!(index.rank("a file").eq([0]));
        assert!(index.rank("天気").eq([2]));
    }
}
