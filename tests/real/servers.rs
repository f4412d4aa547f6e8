//! Real servers, each in a temporary folder, stopped when dropped.

use crate::support::{Folder, Ran, wait_until};
use std::fs::{self, Permissions};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use tempfile::TempDir;

pub const PASSWORD: &str = "hunter2/x";
pub const ENCODED_PASSWORD: &str = "hunter2%2Fx";
/// As tutorials make it: it is also an authority, and has only a common name.
pub const PLAIN_CERTIFICATE: &[&str] =
    &["req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=127.0.0.1"];
pub const VERSION_1_CERTIFICATE: &[&str] = &[
    "req -new -newkey rsa:2048 -nodes -keyout key.pem -out request.pem -subj /CN=127.0.0.1",
    "x509 -req -in request.pem -signkey key.pem -out cert.pem",
];
const SIGNED_CERTIFICATE: &[&str] = &[
    "req -x509 -newkey rsa:2048 -nodes -keyout authority.key -out authority.pem -subj /CN=Authority",
    "req -x509 -CA authority.pem -CAkey authority.key -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=a \
     -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
];
const NOBODY: u32 = 65_534;

/// Distinct ports that were free a moment ago.
pub fn free_ports<const N: usize>() -> [u16; N] {
    [(); N]
        .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
        .each_ref()
        .map(|listener| listener.local_addr().unwrap().port())
}

/// Builds one of the project's examples.
pub fn example(name: &str) -> PathBuf {
    let mut build = Command::new(env!("CARGO"));
    // Cargo sets these for a test, and would build ring again on finding them changed.
    for (name, _) in
        std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG") || name.starts_with("CARGO_MANIFEST"))
    {
        build.env_remove(name);
    }
    assert!(build.args(["build", "--quiet", "--example", name]).status().unwrap().success());
    std::path::Path::new(env!("CARGO_BIN_EXE_herdsim")).with_file_name("examples").join(name)
}

impl Folder {
    /// Runs another program here.
    pub fn program(&self, name: &str, arguments: &str) -> Ran {
        Command::new(name).args(shlex::split(arguments).unwrap()).current_dir(self.path("")).output().unwrap().into()
    }
}

pub struct Server {
    folder: TempDir,
    process: Option<Child>,
    pub ports: Vec<u16>,
}

impl Server {
    fn new(ports: &[u16]) -> Self {
        let server = Self { folder: tempfile::tempdir().unwrap(), process: None, ports: ports.into() };
        server.write("password", PASSWORD);
        server.hand_over(path(&server, ""));
        server
    }

    /// These `openssl` commands make `cert.pem` and `key.pem`.
    fn certified_by(self, commands: &[&str]) -> Self {
        for command in commands {
            assert!(self.command("openssl", command).status().unwrap().success(), "{command}");
        }
        self
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(path(self, name), text).unwrap();
        fs::set_permissions(path(self, name), Permissions::from_mode(0o600)).unwrap();
        self.hand_over(path(self, name));
    }

    /// PostgreSQL refuses to run as root, so root runs every server as nobody.
    fn is_root(&self) -> bool {
        tempfile::tempfile().unwrap().metadata().unwrap().uid() == 0
    }

    fn hand_over(&self, path: PathBuf) {
        if self.is_root() {
            chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }

    fn command(&self, program: &str, arguments: &str) -> Command {
        // Debian keeps nginx and PostgreSQL's servers off the usual path.
        let versions = fs::read_dir("/usr/lib/postgresql")
            .into_iter()
            .flatten()
            .map(|version| version.unwrap().path().join("bin"));
        let found = versions.chain(["/usr/sbin".into()]).map(|folder| folder.join(program)).find(|path| path.exists());
        let mut command = Command::new(found.unwrap_or(program.into()));
        command
            .args(shlex::split(arguments).unwrap())
            .current_dir(self.folder.path())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        if self.is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn start(mut self, program: &str, arguments: &str) -> Self {
        self.process = Some(
            self.command(program, arguments).spawn().unwrap_or_else(|cause| panic!("cannot start {program}: {cause}")),
        );
        wait_until(|| TcpStream::connect(("127.0.0.1", self.ports[0])).is_ok());
        self
    }

    /// The one that a client must trust.
    pub fn certificate(&self) -> PathBuf {
        Some(path(self, "authority.pem")).filter(|path| path.exists()).unwrap_or(path(self, "cert.pem"))
    }

    /// A plain port, then one with TLS.
    pub fn redis() -> Self {
        Self::redis_with("")
    }

    pub fn redis_with(options: &str) -> Self {
        let [plain, tls] = free_ports();
        let tls_options =
            format!("--tls-port {tls} --tls-cert-file cert.pem --tls-key-file key.pem --tls-auth-clients no");
        Self::new(&[plain, tls]).certified_by(PLAIN_CERTIFICATE).start(
            "redis-server",
            &format!("--bind 127.0.0.1 --port {plain} --save '' --requirepass {PASSWORD} {tls_options} {options}"),
        )
    }

    pub fn redis_url(&self) -> String {
        format!("redis://:{ENCODED_PASSWORD}@127.0.0.1:{}", self.ports[0])
    }

    pub fn redis_cli(&self, arguments: &str) -> String {
        self.output("redis-cli", &format!("-p {} -a {PASSWORD} {arguments}", self.ports[0]))
    }

    fn output(&self, program: &str, arguments: &str) -> String {
        let output = self.command(program, arguments).stdout(Stdio::piped()).output().unwrap();
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    pub fn memcached() -> Self {
        let [port] = free_ports();
        Self::new(&[port]).start("memcached", &format!("-l 127.0.0.1 -p {port}"))
    }

    /// It has TLS, and a database `shop` with 1,000 `items`.
    pub fn mariadb() -> Self {
        let server = Self::new(&free_ports::<1>()).certified_by(PLAIN_CERTIFICATE);
        let folder = server.folder.path().display().to_string();
        let common = format!("--no-defaults --datadir={folder}/data --innodb-log-file-size=8M");
        assert!(server.command("mariadb-install-db", &format!("{common} --skip-test-db")).status().unwrap().success());
        let setup = format!(
            "CREATE DATABASE shop;\nGRANT ALL ON *.* TO herd@'%' IDENTIFIED BY '{PASSWORD}';
             CREATE TABLE shop.items SELECT seq AS id, CONCAT('item ', seq) AS name FROM shop.seq_1_to_1000;"
        );
        server.write("setup.sql", &setup);
        let options = format!(
            "{common} --bind-address=127.0.0.1 --port={} --socket={folder}/socket --init-file={folder}/setup.sql \
             --ssl-cert={folder}/cert.pem --ssl-key={folder}/key.pem --userstat --local-infile",
            server.ports[0]
        );
        let server = server.start("mariadbd", &options);
        wait_until(|| server.sql("SELECT count(*) FROM items") == "1000");
        server
    }

    /// On MariaDB.
    pub fn sql(&self, sql: &str) -> String {
        let login = format!("--no-defaults -h 127.0.0.1 -P {} -u herd -p{PASSWORD} shop", self.ports[0]);
        self.output("mariadb", &format!("{login} -Ne {}", shlex::try_quote(sql).unwrap()))
    }

    pub fn postgres() -> Self {
        Self::postgres_with(PLAIN_CERTIFICATE, "")
    }

    /// It has TLS if it has a certificate.
    pub fn postgres_with(certificate: &[&str], options: &str) -> Self {
        let server = Self::new(&free_ports::<1>()).certified_by(certificate);
        let tls = if certificate.is_empty() {
            ""
        } else {
            "-c ssl=on -c ssl_cert_file=../cert.pem -c ssl_key_file=../key.pem"
        };
        assert!(
            server
                .command("initdb", "-D data -U herd -A scram-sha-256 --pwfile password --no-sync")
                .status()
                .unwrap()
                .success()
        );
        // The user `open`, if a test makes one, needs no password.
        server.write("data/pg_hba.conf", "host all open 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256");
        let options = format!(
            "-D data -h 127.0.0.1 -p {} -k '' -c shared_preload_libraries=pg_stat_statements {tls} {options}",
            server.ports[0]
        );
        let server = server.start("postgres", &options);
        wait_until(|| server.psql("SELECT 1") == "1");
        server
    }

    pub fn postgres_url(&self) -> String {
        format!("postgres://herd:{ENCODED_PASSWORD}@127.0.0.1:{}/postgres", self.ports[0])
    }

    /// With `pool_size` connections to `postgres`.
    pub fn pgbouncer(postgres: &Self, mode: &str, pool_size: u32) -> Self {
        let server = Self::new(&free_ports::<1>());
        let config = format!(
            "[databases]\npostgres = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}
unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\npool_mode = {mode}\ndefault_pool_size = {pool_size}
max_client_conn = 500\n",
            postgres.ports[0], server.ports[0]
        );
        server.write("pgbouncer.ini", &config);
        server.write("users", &format!("\"herd\" \"{PASSWORD}\"\n"));
        server.start("pgbouncer", "pgbouncer.ini")
    }

    pub fn psql(&self, sql: &str) -> String {
        self.output("psql", &format!("-XAt {} -c {}", self.postgres_url(), shlex::try_quote(sql).unwrap()))
    }

    /// The documented example on ports 0 to 2; then HTTPS that wants a token, a cache that ignores the key, and a
    /// server that never asks the origin; then the origin's port.
    pub fn nginx() -> Self {
        let ports @ [plain, locked, stale, https, keyless, fixed, origin] = free_ports();
        let more = format!(
            "server {{ listen 127.0.0.1:{https} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem; proxy_cache_lock on;
                       if ($http_x_token != {PASSWORD}) {{ return 403; }} location / {{ proxy_pass http://herdsim; }} }}
             server {{ listen 127.0.0.1:{keyless}; proxy_cache_key same; location / {{ proxy_pass http://herdsim; }} }}
             server {{ listen 127.0.0.1:{fixed}; return 200 fine; }}
             upstream herdsim"
        );
        let moves = [(8081, plain), (8082, locked), (8083, stale), (9000, origin)];
        let example = include_str!("../../docs/nginx.conf").to_string();
        let config = moves
            .into_iter()
            .fold(example, |config, (from, to)| config.replace(&format!(":{from} "), &format!(":{to} ")));
        let server = Self::new(&ports).certified_by(SIGNED_CERTIFICATE);
        server.write("nginx.conf", &config.replace("upstream herdsim", &more));
        server.start("nginx", "-p . -c nginx.conf -e stderr")
    }

    /// One server with these directives in front of the origin, whose port comes second. Its certificate for
    /// `shop.test` goes only to those who ask for that name.
    pub fn nginx_with(directives: &str) -> Self {
        let ports @ [port, origin] = free_ports();
        let named = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=shop -addext subjectAltName=DNS:shop.test";
        let server = Self::new(&ports).certified_by(&[named]);
        let (start, _) = include_str!("../../docs/nginx.conf").split_once("    upstream herdsim").unwrap();
        let config = format!(
            "{start} limit_req_zone $server_port zone=all:1m rate=5r/s; limit_req_status 429;
             ssl_certificate cert.pem; ssl_certificate_key key.pem;
             server {{ listen 127.0.0.1:{port} {directives}; location / {{ proxy_pass http://127.0.0.1:{origin}; }} }} }}"
        );
        server.write("nginx.conf", &config.replace("PORT", &port.to_string()));
        server.start("nginx", "-p . -c nginx.conf -e stderr")
    }

    /// With the built-in VCL; then the origin's port.
    pub fn varnish() -> Self {
        Self::varnish_with("")
    }

    pub fn varnish_with(backend: &str) -> Self {
        let ports @ [port, origin] = free_ports();
        let server = Self::new(&ports);
        server.write("a.vcl", &format!("vcl 4.1; backend a {{ .host = \"127.0.0.1:{origin}\"; {backend} }}"));
        let [folder, vcl] = ["work", "a.vcl"].map(|name| path(&server, name).display().to_string());
        server.start("varnishd", &format!("-F -j none -T none -n {folder} -s malloc,16m -a 127.0.0.1:{port} -f {vcl}"))
    }

    /// It checks its origin, whose port comes second, and caches nothing.
    pub fn haproxy() -> Self {
        let ports @ [port, origin] = free_ports();
        let check = format!("option httpchk GET /healthz\nserver a 127.0.0.1:{origin} check inter 300ms");
        Self::haproxy_with(&ports, &format!("mode http\nbind 127.0.0.1:{port}\n{check}"))
    }

    /// With these lines in its one `listen` section. They may use the certificate `cert.pem`.
    pub fn haproxy_with(ports: &[u16], lines: &str) -> Self {
        let server = Self::new(ports).certified_by(PLAIN_CERTIFICATE);
        server.write("cert.pem.key", &fs::read_to_string(path(&server, "key.pem")).unwrap());
        server.write("haproxy.cfg", &format!("global\nmaxconn 500\nlisten a\n{lines}\n"));
        server.start("haproxy", "-db -f haproxy.cfg")
    }
}

fn path(server: &Server, name: &str) -> PathBuf {
    server.folder.path().join(name)
}

impl Drop for Server {
    fn drop(&mut self) {
        // All but MariaDB take this as "stop now", and take their workers with them.
        let signal = if path(self, "setup.sql").exists() { "KILL" } else { "INT" };
        if let Some(mut process) = self.process.take() {
            let _ = Command::new("sh").args(["-c", &format!("kill -{signal} {}", process.id())]).status();
            let _ = process.wait();
        }
    }
}
