//! Looking at a chat while it is at work.

use super::Chat;
use crate::session::cost;

/// A second view of one session, which stays true until that leaves its conversation or its model.
pub struct Onlooker {
    /// Only for the methods that change nothing.
    pub chat: Chat,
    /// How many of the charges `dollars` is the sum of. Looking up a price takes too long to repeat.
    priced: usize,
    dollars: Option<f64>,
}

/// How far a conversation has got. What is not known is `None`.
#[derive(Clone, Copy, Default)]
pub struct Gauge {
    pub tokens: Option<usize>,
    pub window: Option<usize>,
    pub dollars: Option<f64>,
}

impl Chat {
    pub fn onlooker(&self) -> Onlooker {
        Onlooker {
            chat: Self::new(self.host.clone(), self.session.twin()),
            priced: 0,
            dollars: Some(0.0),
        }
    }
}

impl Onlooker {
    pub fn gauge(&mut self) -> Gauge {
        for charge in &self.chat.history().charges()[self.priced..] {
            self.dollars = self
                .dollars
                .and_then(|sum| Some(sum + cost::dollars(charge)?));
            self.priced += 1;
        }
        Gauge {
            tokens: self.chat.session.tokens(),
            window: self.chat.window(),
            dollars: self.dollars.filter(|_| self.priced > 0),
        }
    }
}
