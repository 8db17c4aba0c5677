//! Questions at the terminal. They are read from the terminal itself, and never from keys typed ahead.

pub mod approval;
pub mod form;
mod words;

use std::sync::Arc;
use std::time::Duration;

use anstyle::Style;
use serde_json::{Map, Value};
use textwrap::core::display_width;
use tokio::time::timeout;

use super::input::draft::{Action, Draft};
use super::input::keys::Keys;
use super::screen::{BOLD, DIM, reaches};
use super::{ERROR, PLAIN, Screen, Stream};
use crate::platform::Terminal;
use crate::protocol::{FormAnswer, FormWish, Question, Responder, ServerForm};
use crate::text::{foreign, prefix};
use form::FormField;

/// Holds the terminal for one dialogue.
pub struct Asker<'a> {
    pub screen: &'a mut Screen,
    terminal: Arc<Terminal>,
    is_mid_line: bool,
    draft: Draft,
    keeps_draft: bool,
    /// Whether the user has pressed Esc.
    pub is_cancelled: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Visibility {
    Shown,
    Hidden,
}

/// What the user does with a server's request.
#[derive(Clone, Copy)]
enum FormStep {
    Accept,
    Edit,
    Decline,
    Cancel,
}

const DECLINE: (&str, FormStep) = ("decline no", FormStep::Decline);
const CANCEL: (&str, FormStep) = ("cancel", FormStep::Cancel);

/// Leaves the terminal as it was, wherever the question was abandoned.
impl Drop for Asker<'_> {
    fn drop(&mut self) {
        self.terminal.restore();
        if self.is_mid_line {
            self.screen.write(Stream::Err, b"\n");
        }
    }
}

impl<'a> Asker<'a> {
    pub fn new(screen: &'a mut Screen) -> Option<Self> {
        let terminal = screen.terminal.clone()?;
        terminal.restore();
        terminal.discard_typed_ahead();
        Some(Self {
            screen,
            terminal,
            is_mid_line: false,
            draft: Draft::default(),
            keeps_draft: false,
            is_cancelled: false,
        })
    }

    pub fn tell(&mut self, style: Style, lead: &str, text: &str) {
        self.screen.show(Stream::Err, style, lead, text);
    }

    /// Neither masked nor wrapped: what the user decides on must be shown as it is.
    fn quote(&mut self, text: &str) {
        let indent = |line| format!("  {line}\n");
        let lines: String = foreign::escape(text).lines().map(indent).collect();
        self.screen.write(Stream::Err, lines.as_bytes());
    }

    /// `None` on Ctrl-D or Esc.
    pub async fn line(&mut self, prompt: &str) -> Option<String> {
        self.read(prompt, Visibility::Shown).await
    }

    /// As [`Self::line`]. If the question is abandoned, what was typed goes to the next prompt.
    pub async fn line_worth_keeping(&mut self, prompt: &str) -> Option<String> {
        self.keeps_draft = true;
        self.line(prompt).await
    }

    pub async fn secret(&mut self, prompt: &str) -> Option<String> {
        self.read(prompt, Visibility::Hidden).await
    }

    /// What was typed at a question that was abandoned, if it is worth keeping.
    pub fn unsent(&mut self) -> String {
        if self.keeps_draft {
            self.draft.take()
        } else {
            String::new()
        }
    }

    async fn read(&mut self, prompt: &str, echo: Visibility) -> Option<String> {
        let prompt = foreign::one_line(prompt);
        if !self.screen.is_rich(Stream::Err) {
            return self.read_plainly(&prompt, echo).await;
        }
        let (mut keys, mut unread) = (Keys::new(self.terminal.clone()), String::new());
        keys.listen();
        let lead = self.lead_for(&prompt);
        self.is_mid_line = true;
        let line = loop {
            if unread.is_empty() {
                self.draw_draft(&lead, echo);
                unread = self.next_keys(&mut keys).await;
            }
            match self.draft.feed(&mut unread) {
                Some(Action::Submit(line)) => break line,
                Some(Action::End) => return None,
                Some(Action::Cancel) => {
                    self.is_cancelled = true;
                    return None;
                }
                Some(Action::Complete | Action::Recall) | None => {}
            }
        };
        self.is_mid_line = false;
        self.screen.write(Stream::Err, b"\r\x1b[K");
        let shown = if echo == Visibility::Shown { &line } else { "" };
        self.tell(PLAIN, "", &format!("{lead} {shown}"));
        Some(line.trim().into())
    }

    /// A terminal that cannot move its cursor has only its own line editing.
    async fn read_plainly(&mut self, prompt: &str, echo: Visibility) -> Option<String> {
        if echo == Visibility::Hidden {
            self.terminal.mute_echo();
        }
        self.screen
            .write(Stream::Err, format!("{prompt} ").as_bytes());
        self.is_mid_line = true;
        let line = self.terminal.read_line().await?;
        self.is_mid_line = echo == Visibility::Hidden;
        Some(line)
    }

    /// There are none if the row has to be drawn again, because a shell has had the terminal.
    async fn next_keys(&self, keys: &mut Keys) -> String {
        loop {
            match timeout(Duration::from_millis(200), keys.next()).await {
                Ok(keys) => return keys,
                Err(_) if self.terminal.is_ours() && self.screen.take_suspension() => {
                    return String::new();
                }
                Err(_) => {}
            }
        }
    }

    /// What stands before the answer. A prompt that would leave it too little room gets lines of its own.
    fn lead_for(&mut self, prompt: &str) -> String {
        const LEAST_ROOM: usize = 8;
        let width = self.screen.layout(Stream::Err).width.unwrap_or(80);
        if display_width(prompt) + LEAST_ROOM <= width {
            return prompt.into();
        }
        self.tell(BOLD, "", prompt);
        "›".into()
    }

    /// Draws the draft on one row, which scrolls sideways to keep the cursor in sight.
    fn draw_draft(&mut self, lead: &str, echo: Visibility) {
        let layout = self.screen.layout(Stream::Err);
        let room = layout
            .width
            .unwrap_or(80)
            .saturating_sub(display_width(lead) + 3);
        let (before, after) = match echo {
            Visibility::Shown => (self.draft.before(), self.draft.after()),
            Visibility::Hidden => ("", ""),
        };
        let enough = room * size_of::<char>();
        let flat = |text: &str| foreign::clean(text).replace(['\n', '\t'], "↵");
        let before =
            flat(&before[before.floor_char_boundary(before.len().saturating_sub(enough))..]);
        let before = before.rsplit(reaches(room + 1)).next().unwrap_or_default();
        let row = layout.fit(&format!("{lead} {before}{}", flat(prefix(after, enough))));
        // Writing the start again leaves the cursor where it belongs.
        let frame = format!("\r{row}\x1b[K\r{} {before}", layout.style(BOLD, lead));
        self.screen.write(Stream::Err, frame.as_bytes());
    }

    /// Each choice comes with the words that pick it, or their first letters. Enter picks the last.
    pub async fn choose<T: Copy>(&mut self, prompt: &str, choices: &[(&str, T)]) -> Option<T> {
        loop {
            self.terminal.discard_typed_ahead();
            let answer = self.line(prompt).await?;
            if answer.is_empty() {
                return Some(choices.last()?.1);
            }
            if let Some((_, choice)) = choices.iter().find(|(words, _)| picks(&answer, words)) {
                return Some(*choice);
            }
        }
    }

    pub async fn confirm(&mut self, question: &str) -> Option<bool> {
        self.tell(PLAIN, "", question);
        self.choose("[y]es or [N]o:", &[("yes", true), ("no", false)])
            .await
    }

    /// Offers a numbered list. A label's first word picks it too, and Enter picks nothing.
    async fn pick(&mut self, prompt: &str, labels: &[String]) -> Option<usize> {
        let layout = self.screen.layout(Stream::Err);
        let line = |(number, label): (usize, &String)| {
            layout.fit(&format!("{number:>3}. {}", foreign::one_line(label)))
        };
        self.screen.queue(Stream::Err, (1..).zip(labels).map(line));
        let fault = format!("Give a number from 1 to {}.", labels.len());
        loop {
            let answer = self.line(prompt).await?;
            let is_named = |label: &String| label.split(' ').next() == Some(&answer);
            match answer.parse() {
                _ if answer.is_empty() => return None,
                Ok(number @ 1_usize..) if number <= labels.len() => return Some(number - 1),
                _ if let Some(index) = labels.iter().position(is_named) => return Some(index),
                _ => self.tell(ERROR, "", &fault),
            }
        }
    }

    /// Puts one of the core's questions. `None` for those that the console handles itself.
    pub async fn answer(&mut self, question: Question) -> Option<()> {
        match question {
            Question::Confirm { text, reply } => {
                respond(reply, self.confirm(&foreign::one_line(&text))).await
            }
            Question::Trust { items, reply } => respond(reply, self.trust(&items)).await,
            Question::Choose { choice, reply } => {
                respond(reply, self.pick(&choice.prompt, &choice.labels)).await
            }
            Question::Secret { prompt, reply } => respond(reply, self.secret(&prompt)).await,
            Question::Form { form, reply } => match &form.wish {
                FormWish::Fill(schema) => respond(reply, self.form(&form, schema)).await,
                FormWish::Open(url) => respond(reply, self.open_url(&form, url)).await,
            },
            Question::Authorize { url, reply } => respond(reply, self.authorize(&url)).await,
            Question::Approve { .. } | Question::Run { .. } | Question::Skip { .. } => None,
        }
    }

    async fn trust(&mut self, items: &[Vec<String>]) -> Option<bool> {
        self.tell(BOLD, "", "This folder's files ask for this:");
        let lines = items.iter().flat_map(|item| foreign::outline(item));
        self.screen.queue(Stream::Err, lines);
        self.confirm("Do you trust them?").await
    }

    /// Asks for each wanted field of an object's schema.
    pub async fn fill(
        &mut self,
        schema: &Value,
        is_wanted: impl Fn(&FormField) -> bool,
    ) -> Option<Map<String, Value>> {
        let mut values = Map::new();
        for field in form::fields(schema).filter(is_wanted) {
            if let Some(value) = self.field(&field).await? {
                values.insert(field.name.into(), value);
            }
        }
        Some(values)
    }

    /// Asks until the answer fits. The inner `None` is an optional field that is left out.
    async fn field(&mut self, field: &FormField<'_>) -> Option<Option<Value>> {
        for line in field.help().iter().filter(|line| !line.is_empty()) {
            self.tell(DIM, "  ", line);
        }
        loop {
            match field.read(&self.line(&field.prompt()).await?) {
                Ok(value) => return Some(value),
                Err(fault) => self.tell(ERROR, "  ", &fault.to_string()),
            }
        }
    }

    fn introduce(&mut self, form: &ServerForm, wish: &str) {
        let server = foreign::one_line(&form.server);
        self.tell(BOLD, "", &format!("The server {server} {wish}:"));
        self.tell(PLAIN, "  ", &form.message);
    }

    async fn form(&mut self, form: &ServerForm, schema: &Value) -> Option<FormAnswer> {
        self.introduce(form, "asks");
        let first = match form::fields(schema).next() {
            Some(_) => FormStep::Edit,
            None => FormStep::Accept,
        };
        let mut prompt = "[a]nswer, [d]ecline or [C]ancel:";
        let mut choices = vec![("answer accept yes", first), DECLINE, CANCEL];
        let mut content = Map::new();
        loop {
            match self.choose(prompt, &choices).await? {
                FormStep::Accept => return Some(FormAnswer::Accept(Some(content.into()))),
                FormStep::Decline => return Some(FormAnswer::Decline),
                FormStep::Cancel => return Some(FormAnswer::Cancel),
                FormStep::Edit => content = self.fill(schema, |_| true).await?,
            }
            self.quote(&foreign::pretty_json(&content));
            prompt = "[s]end, [e]dit, [d]ecline or [C]ancel:";
            let send = ("send yes accept", FormStep::Accept);
            choices = vec![send, ("edit", FormStep::Edit), DECLINE, CANCEL];
        }
    }

    async fn open_url(&mut self, form: &ServerForm, url: &url::Url) -> Option<FormAnswer> {
        let host = url.host_str().unwrap_or_default();
        self.introduce(form, &format!("asks you to open a page on {host}"));
        self.quote(url.as_str());
        let prompt = "[o]pen, [d]ecline or [C]ancel:";
        let choices = [("open yes", FormStep::Accept), DECLINE, CANCEL];
        match self.choose(prompt, &choices).await? {
            FormStep::Accept => self.browse(url.as_str()),
            FormStep::Decline => return Some(FormAnswer::Decline),
            _ => return None,
        }
        Some(FormAnswer::Accept(None))
    }

    async fn authorize(&mut self, url: &str) -> Option<String> {
        self.tell(PLAIN, "", "Log in at:");
        self.quote(url);
        self.browse(url);
        let advice = "If the browser is on another computer, paste the address that it ends up at.";
        loop {
            self.tell(DIM, "", advice);
            let pasted = self.line("Redirect:").await?;
            if pasted.contains("code=") || pasted.contains("error=") {
                return Some(pasted);
            }
        }
    }

    fn browse(&mut self, url: &str) {
        if !self.screen.has_desktop || open::that_detached(url).is_err() {
            self.tell(DIM, "", "Open that address in your browser.");
        }
    }
}

/// Whether `answer` is one of `words`, or the first letter of one.
fn picks(answer: &str, words: &str) -> bool {
    let answer = answer.to_lowercase();
    let is_meant = |word: &str| answer == word || answer == word[..1];
    words.split(' ').any(is_meant)
}

/// A question ends as soon as nobody waits for its answer.
async fn respond<T>(
    mut reply: Responder<T>,
    dialogue: impl Future<Output = Option<T>>,
) -> Option<()> {
    tokio::select! {
        biased;
        () = reply.closed() => None,
        answer = dialogue => reply.send(answer?).ok(),
    }
}
