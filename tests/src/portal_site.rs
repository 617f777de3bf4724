//! A supplier's portal on loopback: a page, a download and a form.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Html;
use axum::routing::{get, post};

const PAGE: &str = "<title>Portal</title><a href=/invoice.csv download>Invoice</a>
    <form method=post action=/order><label>Quantity <input name=quantity></label><button>Order</button></form>";
const LONG_PAGE: &str = "<title>Long</title><form method=post action=/order><button>Order</button>
    <div style='height: 1500px'></div><label>Quantity <input name=quantity value=1></label>
    <label>Express <input type=checkbox name=express></label><div style='height: 900px'></div></form>";

#[derive(Default)]
struct Books {
    orders: Vec<String>,
    first_visits: usize,
}

type Shared = Arc<Mutex<Books>>;

pub struct PortalSite {
    pub address: String,
    books: Shared,
}

impl PortalSite {
    pub async fn start() -> Self {
        let page = async |State(books): State<Shared>, headers: HeaderMap| {
            books.lock().unwrap().first_visits += usize::from(!headers.contains_key("cookie"));
            ([("set-cookie", "seen=1; Max-Age=86400")], Html(PAGE))
        };
        let order = async |State(books): State<Shared>, body: String| {
            books.lock().unwrap().orders.push(body);
            Html("<title>Ordered</title><a href=/>Order more</a>")
        };
        let (books, listener) =
            (Shared::default(), tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
        let routes = Router::new()
            .route("/", get(page))
            .route("/long", get(async || Html(LONG_PAGE)))
            .route("/invoice.csv", get(async || ([("content-type", "text/csv")], "total,96")))
            .route("/order", post(order));
        let address = listener.local_addr().unwrap().to_string();
        tokio::spawn(axum::serve(listener, routes.with_state(books.clone())).into_future());
        Self { address, books }
    }

    pub fn orders(&self) -> Vec<String> {
        self.books.lock().unwrap().orders.clone()
    }

    /// Requests for the page that came without its cookie.
    pub fn first_visits(&self) -> usize {
        self.books.lock().unwrap().first_visits
    }
}
