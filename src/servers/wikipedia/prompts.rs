//! The Wikipedia server's prompts.

use anyhow::{Context, Result, bail};
use rmcp::model::{GetPromptRequestParams, Prompt, PromptArgument};

use crate::json::Lenient;

const GAME: &str = "generate_wiki_game_prompt";
const COMPARISON: &str = "compare_articles";
pub const DIFFICULTIES: [&str; 3] = ["easy", "medium", "hard"];

pub fn list() -> Vec<Prompt> {
    let argument = |name, about, is_required| {
        PromptArgument::new(name)
            .with_description(about)
            .with_required(is_required)
    };
    let game = vec![
        argument("topic", "What the game is about", true),
        argument("difficulty", "easy, medium (the default) or hard", false),
    ];
    let comparison = vec![
        argument("first", "An article's title", true),
        argument("second", "Another article's title", true),
    ];
    let prompt = |name, about: &str, arguments| Prompt::new(name, Some(about), Some(arguments));
    vec![
        prompt(GAME, "Play a hidden-word game about a topic", game),
        prompt(COMPARISON, "Compare two Wikipedia articles", comparison),
    ]
}

/// The text of the prompt that is asked for. The error is about its name or its arguments.
pub fn text(request: &GetPromptRequestParams) -> Result<String> {
    let given = |name: &str| {
        let value = request.arguments.as_ref()?.get(name)?.text().trim();
        (!value.is_empty()).then_some(value)
    };
    let required = |name| given(name).with_context(|| format!("The argument {name} is required."));
    match request.name.as_str() {
        GAME => {
            let topic = required("topic")?;
            let difficulty = given("difficulty").unwrap_or("medium").to_lowercase();
            let (word, guesses) = match difficulty.as_str() {
                "easy" => ("a word that anyone would link to the topic", 8),
                "medium" => ("a word that a curious reader would know", 6),
                "hard" => (
                    "a word that only a close reader of the article would know",
                    4,
                ),
                _ => bail!("The difficulty should be easy, medium or hard."),
            };
            Ok(format!(
                "Let's play a hidden-word game about {topic}, at {difficulty} difficulty.\n\n\
                 1. Call search_articles for the topic, and pick one article.\n\
                 2. Read it with get_article_content. Use characterDetails or place to learn about a person or place in it.\n\
                 3. Choose {word}, and do not reveal it.\n\
                 4. Show one blank for each letter, give one clue from the article, and wait for my guess.\n\n\
                 I have {guesses} guesses. After each wrong one, fill in a letter and give another clue. At the end, \
                 reveal the word and link to the article."
            ))
        }
        COMPARISON => Ok(format!(
            "Compare {} with {}. Read both with get_article_content, using search_articles if a title is not found. Give a \
             table of the main likenesses and differences, using only what the articles say, and link to both.",
            required("first")?,
            required("second")?
        )),
        other => bail!("There is no prompt named {other}."),
    }
}
