//! What agents do.

use aep_client::{Body, Content, Message, Payload};
use aep_protocol::api::Taken;
use aep_protocol::{Digest, Envelope, Id, Problem};

use super::letter::Offer;
use super::{Event, Ledger, Letter};

impl Ledger {
    /// A workload asks for a message. It returns the message's number.
    pub(crate) fn sent(&mut self, workload: usize, (from, to): (usize, usize), body: &Body) -> usize {
        let bytes = if let Body::Payload(payload) = body { Some(bytes_of(payload)) } else { None };
        let (number, sent_at, content) = (self.letters.len(), self.elapsed(), bytes.map(Digest::of_bytes));
        self.letters.push(Letter { workload, from, to, sent_at, content, ..Letter::default() });
        let event =
            Event { to: Some(self.cast.agent_name(to)), bytes: bytes.map(<[u8]>::len), ..Event::new("sent") };
        self.log_letter(number, event.by(self.cast.agent_name(from)));
        number
    }

    pub(crate) fn signed(&mut self, number: usize, id: Id) {
        self.log_letter(number, Event::new("signed").saying(&id));
        self.letter_numbers.insert((self.cast.agents[self.letters[number].from], id.clone()), number);
        self.letters[number].id = Some(id);
    }

    /// An agent gives a batch to a Gateway. It returns the number of each envelope that is a letter.
    pub(super) fn offered(&mut self, via: usize, envelopes: &[Envelope]) -> Vec<Option<usize>> {
        self.moment += 1;
        let mut numbers = Vec::new();
        for (place_in_batch, envelope) in envelopes.iter().enumerate() {
            let (header, moment) = (envelope.header(), self.moment);
            let name = (header.from, header.id.clone());
            numbers.push(self.letter_numbers.get(&name).copied());
            self.authentic.insert(name, envelope.digest());
            let Some(number) = numbers[place_in_batch] else { continue };
            let letter = &mut self.letters[number];
            let first = letter.offer.get_or_insert(Offer {
                via,
                moment,
                place_in_batch,
                expires_at: header.expires_at,
            });
            letter.out_of_turn |= letter.answered.is_some() || first.via != via;
            letter.resent |= letter.rolled_back;
            self.log_letter(number, Event::new("offered").at(self.cast.gateway_name(via)));
        }
        numbers
    }

    /// An agent writes envelopes to their recipient's endpoint.
    pub(super) fn offered_directly(&mut self, envelopes: &[Envelope]) {
        for envelope in envelopes {
            let name = (envelope.header().from, envelope.header().id.clone());
            if let Some(&number) = self.letter_numbers.get(&name) {
                self.log_letter(number, Event::new("offered_directly"));
            }
            self.authentic.insert(name, envelope.digest());
        }
    }

    pub(super) fn answered(&mut self, via: usize, number: usize, result: &Result<Taken, Problem>) {
        self.moment += 1;
        let event = match result {
            Ok(taken) => {
                self.letters[number].answered.get_or_insert(self.moment);
                Event::new("answered").saying(format!(
                    "{}{}",
                    taken.status,
                    if taken.duplicate { ", duplicate" } else { "" }
                ))
            }
            Err(problem) => {
                self.letters[number].out_of_turn |= !problem.code.is_retryable();
                Event::new("refused").saying(problem.code)
            }
        };
        self.log_letter(number, event.at(self.cast.gateway_name(via)));
    }

    pub(crate) fn acked(&mut self, agent: usize, gateway: usize, cursor: u64) {
        let highest = self.acks.entry((agent, gateway)).or_insert(0);
        *highest = cursor.max(*highest);
    }

    /// The SDK hands a message to the application. It returns the message's workload, if it has one.
    pub(crate) fn handed_over(&mut self, agent: usize, message: &Message) -> Option<usize> {
        let number = self.letter_numbers.get(&(message.header.from, message.header.id.clone())).copied();
        let event = Event::new("delivered").by(self.cast.agent_name(agent));
        match number {
            Some(number) => {
                let now = self.elapsed();
                let letter = &mut self.letters[number];
                letter.handed_over += 1;
                letter.handed_over_at.get_or_insert(now);
                letter.path.get_or_insert(message.path);
                self.delivered += usize::from(letter.handed_over == 1);
                self.log_letter(number, event);
            }
            None => {
                self.unsolicited += 1;
                self.log(Event { event: "unsolicited", ..event }.saying(&message.header.id));
            }
        }
        let content = message.payload.as_ref().map(|payload| Digest::of_bytes(bytes_of(payload)));
        self.check_once(agent, &message.header, number);
        self.check_message_is_authentic(agent, &message.header, number, content);
        number.map(|number| self.letters[number].workload)
    }

    pub(crate) fn rotating(&mut self, agent: usize) {
        self.unstocked.insert(agent);
        self.log(Event::new("rotate").by(self.cast.agent_name(agent)));
    }

    pub(crate) fn moving(&mut self, agent: usize, to: usize) {
        self.unstocked.insert(agent);
        if !self.homes[agent].contains(&to) {
            self.homes[agent].push(to);
        }
        self.log(
            Event { to: Some(self.cast.gateway_name(to)), ..Event::new("move") }
                .by(self.cast.agent_name(agent)),
        );
    }
}

fn bytes_of(payload: &Payload) -> &[u8] {
    match &payload.content {
        Content::Text(text) => text.as_bytes(),
        Content::Bytes(bytes) => bytes,
    }
}
