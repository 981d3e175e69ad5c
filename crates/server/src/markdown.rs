//! Markdown as HTML that can run nothing and fetch nothing, for the chat page.

use axum::Json;
use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd, html};
use serde_json::{Value, json};

use crate::body::{Body, off_thread};
use crate::error::Failure;

pub async fn render(mut body: Body) -> Result<Json<Value>, Failure> {
    off_thread(move || {
        let texts: Vec<String> = body.require("texts")?;
        Ok(Json(json!({ "html": Vec::from_iter(texts.iter().map(|text| to_html(text))) })))
    })
    .await
}

/// HTML is shown as it was written, and an image becomes a link to it.
fn to_html(markdown: &str) -> String {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    // Whether each link that is open was kept.
    let mut links = Vec::new();
    let events = Parser::new_ext(markdown, options).filter_map(|event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Some(Event::Text(text)),
        Event::Start(Tag::HtmlBlock) => Some(Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced("html".into())))),
        Event::End(TagEnd::HtmlBlock) => Some(Event::End(TagEnd::CodeBlock)),
        Event::Start(Tag::Link { link_type, dest_url, title, id } | Tag::Image { link_type, dest_url, title, id }) => {
            let scheme = dest_url.split_once(':').map(|(scheme, _)| scheme.to_ascii_lowercase());
            let is_safe =
                link_type == LinkType::Email || matches!(scheme.as_deref(), Some("http" | "https" | "mailto"));
            links.push_mut(is_safe).then_some(Event::Start(Tag::Link { link_type, dest_url, title, id }))
        }
        Event::End(TagEnd::Link | TagEnd::Image) => links.pop()?.then_some(Event::End(TagEnd::Link)),
        // Models mean their line ends, as in a poem.
        Event::SoftBreak => Some(Event::HardBreak),
        event => Some(event),
    });
    let mut page = String::new();
    html::push_html(&mut page, events);
    page
}

#[test]
fn nothing_in_a_reply_runs_or_fetches() {
    for (markdown, html) in [
        ("a <img src=x onerror=alert(1)>", "<p>a &lt;img src=x onerror=alert(1)&gt;</p>\n"),
        ("<script>a</script>", "<pre><code class=\"language-html\">&lt;script&gt;a&lt;/script&gt;</code></pre>\n"),
        ("![cat](https://other.test/a.png)", "<p><a href=\"https://other.test/a.png\">cat</a></p>\n"),
        ("[a](JavaScript:b) [c](/models/unload) [d](java&#115;cript:e) ![f](data:g)", "<p>a c d f</p>\n"),
        ("```\" onclick=\"a\nb\n```", "<pre><code class=\"language-&quot;\">b\n</code></pre>\n"),
    ] {
        assert_eq!(to_html(markdown), html);
    }
}
