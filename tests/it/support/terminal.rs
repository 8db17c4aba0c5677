//! The binary in a pseudo-terminal, seen through an emulated screen.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};

use super::desk::{BINARY, Desk};

pub struct Terminal {
    pub master: Box<dyn MasterPty>,
    pub child: Box<dyn Child + Send + Sync>,
    keys: Box<dyn Write + Send>,
    /// The screen, and every byte that it was sent.
    seen: Arc<Mutex<(vt100::Parser, Vec<u8>)>>,
}

impl Terminal {
    pub fn open(desk: &Desk, args: &[&str]) -> Self {
        Self::sized(desk, args, 100, 60)
    }

    pub fn sized(desk: &Desk, args: &[&str], cols: u16, rows: u16) -> Self {
        Self::running(BINARY, desk, args, cols, rows)
    }

    pub fn running(program: &str, desk: &Desk, args: &[&str], cols: u16, rows: u16) -> Self {
        let pair = portable_pty::native_pty_system()
            .openpty(PtySize {
                rows,
                cols,
                ..PtySize::default()
            })
            .unwrap();
        let mut command = CommandBuilder::new(program);
        command.args(args);
        command.cwd(&desk.folder);
        command.env_clear();
        desk.env
            .iter()
            .for_each(|(name, value)| command.env(name, value));
        let child = pair.slave.spawn_command(command).unwrap();
        let seen = Arc::new(Mutex::new((
            vt100::Parser::new(rows.try_into().unwrap(), cols.try_into().unwrap(), 10_000),
            Vec::new(),
        )));
        let (mut output, shared) = (pair.master.try_clone_reader().unwrap(), seen.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 16_384];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                let (screen, bytes) = &mut *shared.lock().unwrap();
                screen.process(&buffer[..length]);
                bytes.extend_from_slice(&buffer[..length]);
            }
        });
        Self {
            keys: pair.master.take_writer().unwrap(),
            master: pair.master,
            child,
            seen,
        }
    }

    pub fn screen(&self) -> String {
        let seen = self.seen.lock().unwrap();
        seen.0
            .screen()
            .rows(0, u16::MAX)
            .map(|row| row.trim_end().to_owned() + "\n")
            .collect::<String>()
            .trim_end()
            .into()
    }

    /// The screen with its colours.
    pub fn cells(&self) -> vt100::Screen {
        self.seen.lock().unwrap().0.screen().clone()
    }

    pub fn bytes(&self) -> String {
        String::from_utf8_lossy(&self.seen.lock().unwrap().1).into()
    }

    /// The lines that have scrolled off, and then the screen.
    pub fn transcript(&self) -> String {
        let mut screen = self.seen.lock().unwrap().0.screen().clone();
        screen.set_scrollback(usize::MAX);
        let scrolled = (1..=screen.scrollback()).rev().map(|offset| {
            screen.set_scrollback(offset);
            screen
                .rows(0, u16::MAX)
                .next()
                .unwrap()
                .trim_end()
                .to_owned()
                + "\n"
        });
        scrolled.collect::<String>() + &self.screen()
    }

    pub fn resize(&mut self, cols: u16) -> &mut Self {
        let size = PtySize {
            cols,
            ..self.master.get_size().unwrap()
        };
        self.master.resize(size).unwrap();
        self
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keys.write_all(keys.as_bytes()).unwrap();
        self
    }

    #[track_caller]
    pub fn wait(&mut self, condition: impl Fn(&str) -> bool) -> &mut Self {
        assert!(
            super::eventually(|| condition(&self.screen())),
            "the screen is:\n{}",
            self.screen()
        );
        self
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        self.wait(|screen| screen.contains(text))
    }

    /// Waits until the last line is `prompt`, then types a line.
    #[track_caller]
    pub fn answer(&mut self, prompt: &str, line: &str) -> &mut Self {
        self.wait(|screen| screen.ends_with(prompt));
        let before = self.screen();
        self.press(line).press("\r").wait(|screen| screen != before)
    }

    #[track_caller]
    pub fn enter(&mut self, line: &str) -> &mut Self {
        self.answer("You:", line)
    }

    #[track_caller]
    pub fn at_prompt(&mut self) -> &mut Self {
        self.wait(|screen| screen.ends_with("You:"))
    }

    #[track_caller]
    pub fn status(&mut self) -> u32 {
        assert!(
            super::eventually(|| self.child.try_wait().unwrap().is_some()),
            "still running:\n{}",
            self.screen()
        );
        self.child.wait().unwrap().exit_code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}
