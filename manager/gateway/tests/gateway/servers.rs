//! nginx and Apache, each serving one small site from a temporary folder.

use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command};

use openssl::hash::{MessageDigest, hash};
use tempfile::TempDir;

use crate::rig::eventually;

const NGINX: &str = r#"daemon off; master_process off; pid pid; error_log stderr crit; events {}
http {
    access_log off; client_body_temp_path body; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    types { text/html html; text/xml xml; text/plain txt; }
    gzip on; gzip_types text/plain; absolute_redirect off;
    server {
        listen 127.0.0.1:PORT; root site;
        add_header X-ERP-DocNo 7 always; add_header Set-Cookie a=1; add_header Set-Cookie b=2;
        # It answers a POST to a file with that file.
        error_page 405 =200 $uri;
        location /app/private { auth_basic erp; auth_basic_user_file basic; }
    }
}"#;

const APACHE: &str = r#"Listen 127.0.0.1:PORT
ServerName localhost
PidFile pid
ErrorLog error.log
DefaultRuntimeDir .
TypesConfig /dev/null
AddType text/html .html
AddType text/xml .xml
AddType text/plain .txt
DocumentRoot site
Protocols http/1.1
AddOutputFilterByType BROTLI_COMPRESS;DEFLATE text/plain
Header always set X-ERP-DocNo 7
Header add Set-Cookie a=1
Header add Set-Cookie b=2
Redirect /app/folder /app/folder.txt
<Location /app/private>
    AuthType Digest
    AuthName erp
    AuthUserFile digest
    Require valid-user
</Location>
"#;
const APACHE_MODULES: &str = "mpm_event authn_core authn_file authz_core authz_user auth_digest alias brotli deflate filter headers mime";

pub struct Server {
    pub port: u16,
    process: Child,
    _folder: TempDir,
}

impl Server {
    pub fn nginx() -> Self {
        let program = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/nginx/usr/sbin/nginx");
        Self::start(NGINX, Command::new(program).args(["-e", "stderr", "-c", "settings", "-p"]))
    }

    pub fn apache() -> Self {
        let load = |name| format!("LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so\n");
        let settings =
            APACHE_MODULES.split(' ').map(load).collect::<String>() + APACHE + "User nobody\nGroup nogroup\n";
        Self::start(&settings, Command::new("/usr/sbin/apache2").args(["-X", "-f", "settings", "-d"]))
    }

    fn start(settings: &str, program: &mut Command) -> Self {
        let (folder, port) = (
            tempfile::tempdir().unwrap(),
            TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port(),
        );
        std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o755)).unwrap();
        let digest = hash(MessageDigest::md5(), b"ann:erp:secret").unwrap();
        let digest: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
        for (name, content) in [
            ("settings", &*settings.replace("PORT", &port.to_string())),
            ("basic", "ann:{PLAIN}secret\n"),
            ("digest", &format!("ann:erp:{digest}\n")),
            ("site/app/list.txt", &"IN-1041;96\n".repeat(30_000)),
            ("site/app/ok.txt", "ok"),
            ("site/app/folder.txt", "moved"),
            ("site/app/folder/index.html", "moved"),
            ("site/app/private/post", "posted"),
            ("site/app/page.html", include_str!("clients/page.html")),
            ("site/app/orders.wsdl", include_str!("clients/orders.wsdl")),
            ("site/app/orders.xml", include_str!("clients/order.xml")),
        ] {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).and(std::fs::write(path, content)).unwrap();
        }
        let mut process =
            program.arg(folder.path()).spawn().expect("`scripts/setup.sh full` installs the servers");
        eventually(|| {
            assert_eq!(process.try_wait().unwrap(), None);
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        Self { port, process, _folder: folder }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and(self.process.wait());
    }
}
