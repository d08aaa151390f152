//! A pgbouncer.ini means the same with Windows line ends and through `%include`. An error points
//! at a line that exists. A password arrives in its DSN unchanged, and is never shown.
//!
//! The input is the file, then a zero byte, then the text of every file that it names.

use std::net::IpAddr;
use std::path::Path;

use pgleash_connect::Dsn;
use pgleash_policy::{Config, ConfigError, Overrides, Secret, Surroundings};

const MAIN: &str = "pgbouncer.ini";
/// Longer than a fuzzer would guess, and never in its input.
const CANARY: &str = "kW3rXq9ZtLp0vYb7HsNd";

struct Files<'a> {
    main: &'a str,
    other: &'a str,
}

impl Files<'_> {
    fn text(&self, path: &Path) -> &str {
        if path == Path::new(MAIN) { self.main } else { self.other }
    }

    fn translate(&self, text: &str) -> Result<Config, ConfigError> {
        Config::from_ini(text, Path::new(MAIN), &Overrides::default(), self)
    }
}

impl Surroundings for Files<'_> {
    fn read(&self, path: &Path) -> Result<String, String> {
        Ok(self.text(path).to_owned())
    }

    fn resolve(&self, _: &str) -> Result<Vec<IpAddr>, String> {
        Ok(vec![[127, 0, 0, 1].into()])
    }

    fn check_dsn(&self, _: &str) -> Result<(), String> {
        Ok(())
    }
}

pub fn check(data: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(data) else { return false };
    let (main, other) = text.split_once('\0').unwrap_or((text, ""));
    password_arrives(main.lines().last().unwrap_or_default());
    let files = Files { main, other };
    let outcome = files.translate(main);
    if !main.contains('\r') {
        assert_eq!(files.translate(&main.replace('\n', "\r\n")), outcome);
    }
    match &outcome {
        Ok(_) if main.to_lowercase().contains("%include") => {}
        Ok(_) => assert_eq!(files.translate(&format!("%include {MAIN}")), outcome),
        Err(error) => {
            assert!(error.line <= files.text(&error.file).split(['\n', '\r']).count(), "{error}")
        }
    }
    outcome.is_ok()
}

fn password_arrives(ending: &str) {
    let password = format!("{CANARY}{}", ending.replace('\r', ""));
    let quoted = password.replace('\'', "''");
    let main = &format!(
        "[pgbouncer]\nlisten_addr = 127.0.0.1\nauth_type = any\n[databases]\nshop = host=db password='{quoted}' user=reader"
    );
    let config = Files { main, other: "" }.translate(main).unwrap();
    assert!(!format!("{config:?}").contains(CANARY));
    let Secret::Literal(dsn) = &config.databases["shop"].primary else { panic!("no DSN") };
    let dsn = Dsn::parse(dsn.expose()).unwrap();
    assert_eq!((dsn.user(), dsn.database()), ("reader", "shop"));
    assert_eq!(dsn.password().unwrap().expose(), password);

    // Without its quotes, the password is a fault or runs on into other keys.
    let main = &main.replace(&format!("'{quoted}'"), &password);
    if let Err(error) = (Files { main, other: "" }).translate(main) {
        assert!(!error.to_string().contains(CANARY), "{error}");
    }
}
