//! The frame around every page, and the parts that several have.

use axum::http::StatusCode;
use axum::response::{self, IntoResponse, Response};
use maud::{DOCTYPE, Html, html};
use pgleash_gate::revealed;

use super::visit::Visit;
use super::words::sentence;
use crate::reply::Failed;

const SECTIONS: [(&str, &str); 5] = [
    ("reviews", "Reviews"),
    ("running", "Running"),
    ("agents", "Agents"),
    ("audit", "Audit log"),
    ("try", "Try a statement"),
];

impl Visit {
    /// `fault` is why the act that was asked for did not happen.
    pub fn page(&self, title: &str, fault: Option<&Failed>, content: Html) -> Response {
        let (path, waiting) = (self.request.uri.path(), self.hall.engine.waiting_reviews());
        let news = self.session.news.lock().take();
        let body = html! {
            header.top {
                a.brand href="/console/reviews" { img src="/console/icon.svg" alt=""; "pgleash" }
                nav.menu {
                    @for (section, name) in SECTIONS {
                        @let href = format!("/console/{section}");
                        a href=(href) aria-current=[path.starts_with(&href).then_some("page")] {
                            (name)
                            @if section == "reviews" && waiting > 0 { span.count { (waiting) } }
                        }
                    }
                }
                form method="post" action="/console/logout" {
                    (self.seal()) span.quiet { (self.operator.name) } button.plain { "Sign out" }
                }
            }
            main {
                @if let Some(news) = news { p.notice.good role="status" { (news) } }
                @if let Some(fault) = fault { p.notice.bad role="alert" { (fault.sentence()) } }
                (content)
            }
        };
        document(fault.map_or(StatusCode::OK, |it| it.status), title, body)
    }

    pub fn failed(&self, fault: impl Into<Failed>) -> Response {
        self.page("Error", Some(&fault.into()), html! {})
    }
}

impl Failed {
    pub(super) fn sentence(&self) -> String {
        sentence(&self.error.message)
    }
}

/// For someone who is not signed in.
pub(super) fn alone(status: StatusCode, title: &str, content: Html) -> Response {
    document(
        status,
        title,
        html! { main.alone { h1.brand { img src="/console/icon.svg" alt=""; "pgleash" } section.card { (content) } } },
    )
}

pub(super) fn refusal(status: StatusCode, why: &str) -> Response {
    alone(
        status,
        "Refused",
        html! { p.notice.bad role="alert" { (why) } a href="/console" { "Back to the console" } },
    )
}

fn document(status: StatusCode, title: &str, body: Html) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · pgleash" }
                link rel="icon" href="/console/icon.svg";
                link rel="stylesheet" href="/console/style.css";
                script type="module" src="/console/script.js" {}
            }
            body { (body) }
        }
    };
    (status, response::Html(page.into_string())).into_response()
}

pub(super) fn heading(title: &str, about: &str) -> Html {
    html! { header.heading { h1 { (title) } p.quiet { (about) } } }
}

/// A word such as a state or an outcome, which the style sheet gives its colour.
pub(super) fn pill(word: &str) -> Html {
    html! { span.pill data-word=(word) { (word) } }
}

pub(super) fn sql(text: &str) -> Html {
    html! { pre.sql { (revealed(text)) } }
}

pub(super) fn empty(title: &str, about: &str) -> Html {
    html! { div.empty { strong { (title) } p.quiet { (about) } } }
}
