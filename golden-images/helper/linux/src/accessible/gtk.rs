//! Objects of a GTK application, asked through our module inside it. That is many times cheaper than AT-SPI.

#[path = "../../../gtk/src/wire.rs"]
mod wire;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io::{ErrorKind, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use atspi_common::{Role, State, StateSet};

pub use self::wire::ask;
use self::wire::{Question, SOCKET};

const MAX_REPLY_BYTES: usize = 64 << 20;
/// In the order of [`wire::STATES`].
const STATES: [State; wire::STATES.len()] = [
    State::Showing,
    State::Visible,
    State::ManagesDescendants,
    State::Active,
    State::Checked,
    State::Expandable,
    State::Focusable,
    State::Focused,
    State::IsDefault,
    State::Selected,
];

// It counts up whenever what is known may have become old.
thread_local!(static MOMENT: Cell<u64> = const { Cell::new(0) });

thread_local!(static DEADLINE: Cell<Instant> = Cell::new(Instant::now()));

/// No timer can break off a read, so each is given what is left of this.
pub fn answer_by(deadline: Instant) {
    DEADLINE.set(deadline);
}

pub fn forget_answers() {
    MOMENT.set(MOMENT.get() + 1);
}

pub fn bit_of(state: State) -> i32 {
    STATES.iter().position(|known| *known == state).map_or(0, |bit| 1 << bit)
}

/// `None` where the object has gone, or cannot be asked that.
type Answer = Option<Rc<[u8]>>;

struct Line {
    process: u32,
    /// `None` after a reply that broke off.
    socket: Option<UnixStream>,
    /// The application has yet to reply to a question that was given up on.
    owes_reply: bool,
    /// They last for one request of the manager.
    known: HashMap<Question, Answer>,
    moment: u64,
    roles: HashMap<i32, Role>,
}

impl Line {
    fn ask(&mut self, question: Question) -> Result<Answer> {
        if std::mem::replace(&mut self.moment, MOMENT.get()) != self.moment {
            self.known.clear();
        }
        if !self.known.contains_key(&question) {
            let reply = self.exchange(question).context("the application does not answer")?;
            let mut rest = reply.as_slice();
            while let Some((head, tail)) = rest.split_first_chunk::<20>() {
                let [asked, object, a, b, length] =
                    std::array::from_fn(|index| i32::from_ne_bytes(head.as_chunks().0[index]));
                let (answer, tail) = tail
                    .split_at_checked(length.max(0) as usize)
                    .context("the module's reply is cut short")?;
                self.known.insert([asked, object, a, b], (length >= 0).then(|| answer.into()));
                rest = tail;
            }
        }
        Ok(self.known.get(&question).cloned().flatten())
    }

    fn exchange(&mut self, question: Question) -> Result<Vec<u8>> {
        if self.owes_reply {
            self.read_reply()?;
        }
        let mut socket = self.socket.take().map_or_else(|| connect(self.process), Ok)?;
        socket.write_all(question.map(i32::to_ne_bytes).as_flattened())?;
        (self.socket, self.owes_reply) = (Some(socket), true);
        self.read_reply()
    }

    fn read_reply(&mut self) -> Result<Vec<u8>> {
        let (socket, mut length) = (self.socket.as_mut().context("its line is closed")?, [0; 4]);
        socket.set_read_timeout(Some(
            DEADLINE.get().checked_duration_since(Instant::now()).context("its time is up")?,
        ))?;
        let has_begun = socket.read_exact(&mut length);
        ensure!(
            !has_begun.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock),
            "its time is up"
        );
        self.owes_reply = false;
        let (mut socket, length) =
            (self.socket.take().context("its line is closed")?, u32::from_ne_bytes(length) as usize);
        has_begun?;
        ensure!(length <= MAX_REPLY_BYTES, "its reply is too large");
        let mut reply = vec![0; length];
        socket.read_exact(&mut reply)?;
        self.socket = Some(socket);
        Ok(reply)
    }
}

fn connect(process: u32) -> Result<UnixStream> {
    Ok(UnixStream::connect_addr(&SocketAddr::from_abstract_name(format!("{}{process}", SOCKET.to_str()?))?)?)
}

#[derive(Clone)]
pub struct Object {
    line: Rc<RefCell<Line>>,
    pub number: i32,
}

impl Object {
    /// `None` if that process has not loaded the module.
    pub fn application(process: u32) -> Option<Self> {
        let line = Line {
            process,
            socket: Some(connect(process).ok()?),
            owes_reply: false,
            known: HashMap::new(),
            moment: 0,
            roles: HashMap::new(),
        };
        Some(Self { line: Rc::new(line.into()), number: 0 })
    }

    fn ask(&self, asked: i32, [a, b]: [i32; 2]) -> Result<Rc<[u8]>> {
        let answer = self.line.borrow_mut().ask([asked, self.number, a, b])?;
        answer.context(deskgate_helper_protocol::CONTROL_GONE)
    }

    pub fn text(&self, asked: i32) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.ask(asked, [0, 0])?).into_owned())
    }

    pub fn numbers<const N: usize>(&self, asked: i32, arguments: [i32; 2]) -> Result<[i32; N]> {
        let answer = self.ask(asked, arguments)?;
        let numbers: &[[u8; 4]; N] = answer.as_chunks().0.try_into()?;
        Ok(numbers.map(i32::from_ne_bytes))
    }

    pub fn objects(&self, asked: i32, arguments: [i32; 2]) -> Result<Vec<Self>> {
        let answer = self.ask(asked, arguments)?;
        let numbers = answer.as_chunks().0.iter().map(|number| i32::from_ne_bytes(*number));
        Ok(numbers
            .filter(|number| *number != 0)
            .map(|number| Self { number, line: self.line.clone() })
            .collect())
    }

    pub fn of_application(&self) -> Self {
        Self { number: 0, ..self.clone() }
    }

    pub fn states(&self) -> Result<StateSet> {
        let [bits] = self.numbers(ask::STATES, [0, 0])?;
        Ok(STATES.into_iter().filter(|state| bits & bit_of(*state) != 0).collect())
    }

    /// ATK numbers its roles otherwise than AT-SPI, but names them alike.
    pub fn role(&self) -> Result<Role> {
        let [number] = self.numbers(ask::ROLE, [0, 0])?;
        if let Some(role) = self.line.borrow().roles.get(&number) {
            return Ok(*role);
        }
        let name = self.of_application().ask(ask::ROLE_NAME, [number, 0])?;
        let role = role_named(&String::from_utf8_lossy(&name));
        self.line.borrow_mut().roles.insert(number, role);
        Ok(role)
    }
}

fn role_named(name: &str) -> Role {
    let mut all = (0..).map_while(|number| Role::try_from(number).ok());
    let known = all.find(|role| role.name().replace(' ', "") == name.replace(' ', ""));
    known.unwrap_or(if name == "push button" { Role::Button } else { Role::Unknown })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silent_application_is_given_up_on_once_and_its_late_reply_is_not_taken_for_the_next() {
        let (socket, mut application) = UnixStream::pair().unwrap();
        let mut line = Line {
            process: 0,
            socket: Some(socket),
            owes_reply: false,
            known: HashMap::new(),
            moment: 0,
            roles: HashMap::new(),
        };
        let question = [ask::TEXT, 1, 0, 0];
        answer_by(Instant::now() + std::time::Duration::from_millis(10));
        assert!((0..100).all(|_| line.ask(question).is_err()));
        for text in [b"old", b"new"] {
            let head = [23, ask::TEXT, 1, 0, 0, 3].map(i32::to_ne_bytes);
            application.write_all(&[head.as_flattened(), text].concat()).unwrap();
        }
        answer_by(Instant::now() + std::time::Duration::from_secs(60));
        assert_eq!(line.ask(question).unwrap().as_deref(), Some(&b"new"[..]));
    }

    #[test]
    fn atk_names_give_the_roles_of_at_spi() {
        let names = [
            "push button",
            "button",
            "page tab list",
            "password text",
            "statusbar",
            "table column header",
            "?",
        ];
        let roles = [
            Role::Button,
            Role::Button,
            Role::PageTabList,
            Role::PasswordText,
            Role::StatusBar,
            Role::TableColumnHeader,
            Role::Unknown,
        ];
        assert_eq!(names.map(role_named), roles);
    }
}
