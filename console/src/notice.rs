//! Telling a person who is looking elsewhere.

use deskgate_api::visible;

pub struct Notice {
    pub title: &'static str,
    pub body: String,
    /// Shows what it is about. Call it when the person chooses the notice.
    pub open: Box<dyn FnOnce() + Send>,
}

pub type Notify = fn(Notice);

pub fn show_on_desktop(Notice { title, body, open }: Notice) {
    let body = visible(&format!("{body:.200}"));
    std::thread::spawn(move || {
        let mut notification = notify_rust::Notification::new();
        notification.appname("deskgate").summary(title);
        // Notification servers there read the body as markup, and say when it is clicked.
        #[cfg(all(unix, not(target_os = "macos")))]
        {
            notification.body(&body.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"));
            if let Ok(shown) = notification.action("default", "Open").show() {
                shown.wait_for_action(|action| _ = (action == "default").then(open));
            }
        }
        #[cfg(not(all(unix, not(target_os = "macos"))))]
        drop((notification.body(&body).show(), open));
    });
}
