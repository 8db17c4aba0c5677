//! The files that hold keys, which no model is given unless the user says so.

use std::path::Path;
use std::sync::LazyLock;

use encoding_rs::Encoding;
use globset::{GlobBuilder, GlobSet};
use regex::bytes::Regex;

const NAMES: &str = ".env .env[._~-]* *.env .envrc .dev.vars environ .*_history \
    .netrc _netrc .npmrc .pypirc .pgpass .my.cnf .htpasswd .git-credentials .vault-token kubeconfig \
    credentials *credentials.{json,toml,yml,yaml} secrets.{json,toml,yml,yaml} client_secret*.json auth.json \
    servers_config.json mcp.json .mcp.json .claude.json claude_desktop_config.json digest_key \
    id_{rsa,dsa,ecdsa,ed25519}* *.{pem,key,p8,p12,pfx,jks,keystore,ppk,kdbx,tfvars,tfstate}";
/// What these are named after holds keys, and they do not.
const HARMLESS_ENDINGS: [&str; 5] = ["example", "sample", "template", "dist", "pub"];
const FOLDERS: [&str; 6] = [".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker"];
/// A remote's address in the first of these may have a token in it.
const PATH_ENDINGS: [&str; 2] = [".git/config", "gh/hosts.yml"];

/// Whether a file's path says that it holds keys.
pub fn is_named_for_keys(path: &Path) -> bool {
    static GLOBS: LazyLock<GlobSet> = LazyLock::new(|| {
        let globs = NAMES
            .split(' ')
            .flat_map(|name| GlobBuilder::new(name).build());
        GlobSet::new(globs).expect("the globs are valid")
    });
    let lower = path.to_string_lossy().to_lowercase();
    let path = Path::new(&lower);
    let (name, ending) = (path.file_name(), path.extension().unwrap_or_default());
    if HARMLESS_ENDINGS.iter().any(|harmless| ending == *harmless) {
        return false;
    }
    name.is_some_and(|name| GLOBS.is_match(name))
        || path
            .iter()
            .any(|part| FOLDERS.iter().any(|folder| part == *folder))
        || PATH_ENDINGS.iter().any(|ending| path.ends_with(ending))
        || path
            .parent()
            .is_some_and(|folder| folder.ends_with("hobnob/logins"))
}

/// Whether there is a private key in it, perhaps within a string. Code that only names the heading has none.
pub fn has_private_key(content: &[u8]) -> bool {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)PRIVATE KEY( BLOCK)?-----(\s|\\r|\\n)+[A-Za-z0-9+/-]{4}")
            .expect("the pattern is valid")
    });
    match Encoding::for_bom(content) {
        Some((encoding, _)) => KEY.is_match(encoding.decode(content).0.as_bytes()),
        None => KEY.is_match(content),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_tells_of_keys_unless_it_is_an_example() {
        let holds = |path: &&str| is_named_for_keys(Path::new(path));
        let keys = [
            ".env",
            "a/.ENV.local",
            "prod.env",
            "id_rsa",
            "/h/.aws/x",
            "a/.git/config",
            "tls.key",
        ];
        assert_eq!(keys.into_iter().find(|path| !holds(path)), None);
        let others = [
            ".env.example",
            "id_rsa.pub",
            ".env/lib/a.py",
            "src/keys.rs",
            "config",
        ];
        assert_eq!(others.into_iter().find(holds), None);
    }

    #[test]
    fn a_key_is_found_in_a_string_and_its_heading_alone_is_none() {
        let heading = format!("-----BEGIN {} KEY-----", "PRIVATE");
        assert!(has_private_key(format!("{heading}\r\nMIIEvQ").as_bytes()));
        assert!(has_private_key(format!("\"{heading}\\nMIIEvQ").as_bytes()));
        assert!(!has_private_key(
            format!("starts_with(\"{heading}\")").as_bytes()
        ));
    }
}
