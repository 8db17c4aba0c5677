//! The application with no terminal: a test is its front end.

use hobnob::config::Config;
use hobnob::config::Options;
use hobnob::config::Variables;
use hobnob::host::{Environment, Host, UserRequest};
use hobnob::protocol::Cancelled;
use hobnob::protocol::{Answer, Approval, Attendance, Event, News, Question, Reporter, Update};
use hobnob::session::Inbox;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::support::*;

struct FrontEnd {
    host: Host,
    updates: UnboundedReceiver<Update>,
}

impl FrontEnd {
    async fn start(desk: &Desk) -> Self {
        let variables = Variables::new(
            desk.env
                .iter()
                .map(|(name, value)| (name.into(), value.into())),
        );
        let mut config = Config::without_dotenv(Options::default(), variables).unwrap();
        config.folders.working = desk.folder.clone();
        let (reporter, updates) = Reporter::channel(Attendance::Attended);
        let mut host = Host::new(Environment::new(config, reporter));
        host.start().await.unwrap();
        Self { host, updates }
    }

    /// Runs a turn, and passes each of its updates to `react`.
    async fn ask(
        &mut self,
        text: &str,
        mut react: impl FnMut(News, &Inbox),
    ) -> anyhow::Result<Answer> {
        let inbox = self.host.inbox();
        let listen = async {
            while let Some(update) = self.updates.recv().await {
                react(update.news, &inbox);
            }
        };
        tokio::select! {
            answer = self.host.ask(UserRequest::Text(text.into()), &[]) => answer,
            _ = tokio::time::timeout(patience(), listen) => panic!("the turn did not end"),
        }
    }
}

#[tokio::test]
async fn a_turn_takes_an_approval_and_a_steering_message() {
    let mut desk = Desk::new();
    let (_server, url) = desk.serve(&["sqlite"], "0");
    let model = desk
        .servers(json!({"db": {"url": url}}))
        .script([call(&[("list_tables", json!({}))]), say("Done.")]);
    let mut front_end = FrontEnd::start(&desk).await;
    let answer = front_end.ask("Look.", |update, inbox| {
        if let News::Question(Question::Approve { reply, .. }) = update {
            inbox.steer("Be brief.");
            reply.send(Approval::Once).unwrap();
        }
    });
    assert_eq!(answer.await.unwrap().text, "Done.");
    assert_eq!(
        roles(&model.last()),
        ["system", "user", "assistant", "tool", "user"]
    );
    has(&model.contents("tool")[0], "memes");
    assert_eq!(model.contents("user"), ["Look.", "Be brief."]);
}

#[tokio::test]
async fn a_cancelled_turn_keeps_what_was_shown_and_the_next_goes_on() {
    let mut desk = Desk::new();
    let gate = Gate::closed();
    let model = desk.script([
        say("The first chunk. The second.").behind(&gate),
        say("Fine."),
    ]);
    let mut front_end = FrontEnd::start(&desk).await;
    gate.let_through(1);
    let cancelled = front_end.ask("One.", |update, inbox| {
        if let News::Event(Event::Text { .. }) = update {
            inbox.cancel();
        }
    });
    assert!(cancelled.await.unwrap_err().is::<Cancelled>());
    front_end.ask("Two.", |_, _| {}).await.unwrap();
    assert_eq!(model.contents("assistant"), ["The first chunk."]);
}

#[tokio::test]
async fn a_message_sent_before_the_model_chose_a_change_reaches_it_first() {
    let mut desk = Desk::new();
    let (_server, url) = desk.serve(&["sqlite"], "0");
    let erase = ("write_query", json!({"query": "DELETE FROM memes"}));
    let gate = Gate::closed();
    let model = desk
        .servers(json!({"db": {"url": url, "autoApprove": ["write_query", "list_tables"]}}))
        .script([
            call(&[("list_tables", json!({})), erase]).behind(&gate),
            say("Stopped."),
        ]);
    let mut front_end = FrontEnd::start(&desk).await;
    gate.let_through(1);
    let mut has_spoken = false;
    let answer = front_end.ask("Clean up.", |update, inbox| {
        let is_writing = matches!(update, News::Event(Event::Status { text, .. }) if text.contains("writing a call"));
        if is_writing && !std::mem::replace(&mut has_spoken, true) {
            inbox.steer("Keep the memes!");
            gate.let_through(10);
        }
    });
    assert_eq!(answer.await.unwrap().text, "Stopped.");
    let results = model.contents("tool");
    has(&results[0], "memes");
    has(
        &results[1],
        "was not run, because the user has sent a message",
    );
    assert_eq!(model.contents("user"), ["Clean up.", "Keep the memes!"]);
}
