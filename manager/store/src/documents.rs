//! Source documents. Page 0 is the file itself, and the others are PNG.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{Error, Result, Store};

impl Store {
    pub async fn add_document(&self, session: &str, pages: &[Vec<u8>]) -> Result<()> {
        for (page, bytes) in (0_i64..).zip(pages) {
            let add = sqlx::query("INSERT INTO documents (session, page, base64) VALUES ($1, $2, $3)");
            let bytes = bytes.clone();
            let text = tokio::task::spawn_blocking(|| BASE64_STANDARD.encode(bytes)).await;
            add.bind(session)
                .bind(page)
                .bind(text.map_err(|_| sqlx::Error::WorkerCrashed)?)
                .execute(&self.pool)
                .await?;
        }
        Ok(())
    }

    pub async fn document_page(&self, session: &str, page: u32) -> Result<Option<Vec<u8>>> {
        let find = sqlx::query_scalar("SELECT base64 FROM documents WHERE session = $1 AND page = $2");
        let text: Option<String> =
            find.bind(session).bind(i64::from(page)).fetch_optional(&self.readers.listings).await?;
        text.map(|text| BASE64_STANDARD.decode(text).map_err(|error| Error::Damaged(error.to_string())))
            .transpose()
    }
}
