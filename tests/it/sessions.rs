//! The application with no terminal: a test is its front end.

use hobnob::config::{Config, Options, Patterns, Ruling, SessionOptions, Variables};
use hobnob::host::{Chat, Host, Inbox, UserRequest};
use hobnob::protocol::{
    Answer, Approval, Attendance, Cancelled, Event, FormAnswer, News, Question, Reporter, Update,
};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::support::*;

struct FrontEnd {
    chat: Chat,
    updates: UnboundedReceiver<Update>,
}

impl FrontEnd {
    async fn start(desk: &Desk) -> Self {
        Self::with(desk, SessionOptions::default()).await
    }

    async fn with(desk: &Desk, options: SessionOptions) -> Self {
        let variables = Variables::new(
            desk.env
                .iter()
                .map(|(name, value)| (name.into(), value.into())),
        );
        let mut config = Config::without_dotenv(Options::default(), variables).unwrap();
        config.folders.move_to(&desk.folder);
        let (reporter, updates) = Reporter::channel(Attendance::Attended);
        let mut chat = Host::new(config, reporter, &[]).open(options);
        chat.start().await.unwrap();
        Self { chat, updates }
    }

    /// Runs a turn, and passes each of its updates to `react`.
    async fn ask(
        &mut self,
        text: &str,
        mut react: impl FnMut(News, &Inbox),
    ) -> anyhow::Result<Answer> {
        let inbox = self.chat.inbox();
        let listen = async {
            while let Some(update) = self.updates.recv().await {
                react(update.news, &inbox);
            }
        };
        tokio::select! {
            answer = self.chat.ask(UserRequest::Text(text.into()), &[]) => answer,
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

fn question(text: &str) -> UserRequest {
    UserRequest::Text(text.into())
}

/// It calls the tool that the question names, with `arguments`, and then answers.
fn obedient_model(arguments: Value) -> Model {
    Model::answering(move |request| {
        let last = request["messages"].as_array().unwrap().last().unwrap();
        let text = last["content"].as_str().unwrap();
        match last["role"] == "tool" {
            true => say("Done."),
            false => call(&[(text.split_whitespace().next().unwrap(), arguments.clone())]),
        }
    })
}

#[tokio::test]
async fn two_sessions_run_at_once_and_cancelling_one_leaves_the_other_alone() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.talk_to(obedient_model(json!({"after": "release"})));
    let FrontEnd {
        chat: mut first,
        mut updates,
    } = FrontEnd::start(&desk).await;
    let mut second = first.host.open(SessionOptions::default());
    let (inbox, speakers) = (
        first.inbox(),
        [first.speaker().clone(), second.speaker().clone()],
    );
    let cancelled = async {
        let outcome = first.ask(question("hang"), &[]).await;
        desk.release("release");
        outcome
    };
    let cancel_once_both_are_calling = async {
        while desk.called().len() < 2 {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
        inbox.cancel();
    };
    let all = async {
        tokio::join!(
            cancelled,
            second.ask(question("echo"), &[]),
            cancel_once_both_are_calling
        )
    };
    let (cancelled, answered, ()) = tokio::time::timeout(patience(), all).await.unwrap();
    assert!(cancelled.unwrap_err().is::<Cancelled>());
    assert_eq!(answered.unwrap().text, "Done.");
    assert_eq!(model.contents("tool"), [r#"echo {"after":"release"}"#]);
    assert_eq!(model.contents("user"), ["echo"]);
    assert_eq!(desk.received("initialize").len(), 1);
    assert_eq!(desk.conversations().len(), 2);
    let mut callers = Vec::new();
    while let Ok(Update { speaker, news }) = updates.try_recv() {
        if let News::Event(Event::ToolCall { name, .. }) = news {
            callers.push((name, speakers.iter().position(|one| *one == speaker)));
        }
    }
    callers.sort();
    assert_eq!(
        callers,
        [("echo".into(), Some(1)), ("hang".into(), Some(0))]
    );
}

#[tokio::test]
async fn a_child_has_its_parents_folder_and_policy_and_is_cancelled_with_it() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.talk_to(obedient_model(json!({})));
    desk.write("inner/note.txt", "Only in the inner folder.");
    let options = SessionOptions {
        folder: "inner".into(),
        ..SessionOptions::default()
    };
    options
        .policy
        .add(Ruling::Deny, "echo".parse::<Patterns>().unwrap().0);
    let FrontEnd { chat: parent, .. } = FrontEnd::with(&desk, options).await;
    let mut child = parent.child();
    child.ask(question("echo @note.txt"), &[]).await.unwrap();
    has(&model.contents("tool")[0], "forbidden echo");
    has(&model.contents("user")[0], "Only in the inner folder.");
    assert_eq!(parent.turns(), 0);

    let cancel_the_parent = async {
        while desk.called().is_empty() {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
        parent.inbox().cancel();
    };
    let both = async { tokio::join!(child.ask(question("hang"), &[]), cancel_the_parent) };
    let (outcome, ()) = tokio::time::timeout(patience(), both).await.unwrap();
    assert!(outcome.unwrap_err().is::<Cancelled>());
}

#[tokio::test]
async fn the_forms_of_calls_that_ran_together_are_replayed_each_with_its_own_answer() {
    let form = |message| {
        json!({"message": message, "requestedSchema": {"type": "object", "properties": {}}})
            .to_string()
    };
    for messages in [["Which city?", "Which day?"], ["Which?", "Which?"]] {
        let mut desk = Desk::with_server(json!({}));
        // The form of the second call comes first.
        let calls = [
            ("form", json!({"text": form(messages[0]), "n": 0.2})),
            ("form", json!({"text": form(messages[1])})),
        ];
        let _model = desk.script([call(&calls), say("Done.")]);
        let mut front_end = FrontEnd::start(&desk).await;
        let mut answered = 0;
        let answer = front_end.ask("Go.", |update, _| {
            if let News::Question(Question::Form { reply, .. }) = update {
                answered += 1;
                reply
                    .send(FormAnswer::Accept(Some(json!({"n": answered}))))
                    .unwrap();
            }
        });
        answer.await.unwrap();
        drop(front_end);
        assert_eq!(answered, 2);
        desk.write("both.jsonl", desk.ok(&["trace", "--format", "jsonl"]));
        has(
            &desk.ok(&["replay", "both.jsonl"]),
            "Replayed 2 calls: 0 differences",
        );
        // With another result there is no telling whose answers were whose.
        let changed = desk
            .read("both.jsonl")
            .replace("accept\\\",", "agreed\\\",");
        desk.write("both.jsonl", &changed);
        let run = desk.run(&["replay", "--update", "both.jsonl"]).exits(1);
        has(&run.out, "Record it again");
        assert_eq!(desk.read("both.jsonl"), changed);
    }
}
