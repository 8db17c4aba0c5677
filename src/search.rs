//! BM25 ranking, for finding tools and README sections.

use bm25::{SearchEngineBuilder, Tokenizer};
use rust_stemmers::{Algorithm, Stemmer};

/// The indexes of the documents that match, best first.
pub fn rank(documents: Vec<String>, query: &str, limit: usize) -> Vec<usize> {
    let engine =
        SearchEngineBuilder::<u32, u32, Words>::with_tokenizer_and_corpus(Words, documents).build();
    let mut found = engine.search(query, None);
    // Ties come out in hash order, which would make the same search give different results.
    found.sort_by(|a, b| {
        b.score
            .total_cmp(&a.score)
            .then(a.document.id.cmp(&b.document.id))
    });
    found
        .iter()
        .take(limit)
        .map(|result| result.document.id as usize)
        .collect()
}

#[derive(Default)]
struct Words;

const FILLERS: &[&str] = &[
    "a", "an", "and", "do", "does", "for", "how", "i", "in", "is", "it", "of", "the", "this", "to",
    "what",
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
            spaced.extend(c.to_lowercase());
            previous = c;
        }
        let stemmer = Stemmer::create(Algorithm::English);
        spaced
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty() && !FILLERS.contains(word))
            .map(|word| stemmer.stem(word).into_owned())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn finds_words_inside_identifiers() {
        let documents = ["list_files", "forecastWeather", "天気を調べる"]
            .map(String::from)
            .to_vec();
        assert_eq!(super::rank(documents.clone(), "weather forecasts", 5), [1]);
        assert_eq!(super::rank(documents.clone(), "a file", 5), [0]);
        assert_eq!(super::rank(documents, "天気", 5), [2]);
    }
}
