//! AT-SPI objects. Calls go straight to the application, not through the bus daemon, and callers
//! keep many in flight: under emulation each round trip costs a millisecond or more.

use std::collections::HashMap;

use anyhow::Result;
use atspi_common::{RelationType, State};
use futures_util::future::try_join;
use serde::Serialize;
use serde::de::DeserializeOwned;
use zbus::Connection;
use zbus::zvariant::{DynamicType, ObjectPath, OwnedObjectPath, OwnedValue, Type};

const ROOT: &str = "/org/a11y/atspi/accessible/root";
const NULL: &str = "/org/a11y/atspi/null";

/// An application's bus name and an object's path.
pub type Reference = (String, OwnedObjectPath);

#[derive(Clone)]
pub struct Object {
    connection: Connection,
    application: std::rc::Rc<str>,
    pub path: OwnedObjectPath,
}

impl Object {
    pub fn root(connection: &Connection, application: &str) -> Self {
        let path = ObjectPath::from_static_str_unchecked(ROOT).into();
        Self { connection: connection.clone(), application: application.into(), path }
    }

    pub fn sibling(&self, (_, path): Reference) -> Option<Self> {
        (path.as_str() != NULL).then(|| Self { path, ..self.clone() })
    }

    pub async fn call<R: DeserializeOwned + Type>(
        &self,
        interface: &str,
        method: &str,
        body: &(impl Serialize + DynamicType),
    ) -> Result<R> {
        self.call_interface(&format!("org.a11y.atspi.{interface}"), method, body).await
    }

    async fn call_interface<R: DeserializeOwned + Type>(
        &self,
        interface: &str,
        method: &str,
        body: &(impl Serialize + DynamicType),
    ) -> Result<R> {
        // Each waiting call looks at each reply, so thousands at once would take minutes.
        static IN_FLIGHT: async_lock::Semaphore = async_lock::Semaphore::new(12);
        let _turn = IN_FLIGHT.acquire().await;
        let reply = self
            .connection
            .call_method(Some(&*self.application), &self.path, Some(interface), method, body)
            .await?;
        Ok(reply.body().deserialize()?)
    }

    pub async fn property<R: TryFrom<OwnedValue, Error = zbus::zvariant::Error>>(
        &self,
        interface: &str,
        name: &str,
    ) -> Result<R> {
        let body = (format!("org.a11y.atspi.{interface}"), name);
        Ok(self
            .call_interface::<OwnedValue>("org.freedesktop.DBus.Properties", "Get", &body)
            .await?
            .try_into()?)
    }

    pub async fn related(
        &self,
        interface: &str,
        method: &str,
        body: &(impl Serialize + DynamicType),
    ) -> Result<Option<Self>> {
        Ok(self.sibling(self.call(interface, method, body).await?))
    }

    pub async fn children(&self) -> Result<Vec<Self>> {
        let children: Vec<Reference> = self.call("Accessible", "GetChildren", &()).await?;
        Ok(children.into_iter().filter_map(|child| self.sibling(child)).collect())
    }

    pub async fn parent(&self) -> Result<Option<Self>> {
        let (application, path): (String, ObjectPath) = self.property("Accessible", "Parent").await?;
        Ok(self.sibling((application, path.into())))
    }

    pub async fn label(&self) -> Result<Option<Self>> {
        let relations: Vec<(u32, Vec<Reference>)> = self.call("Accessible", "GetRelationSet", &()).await?;
        let labels = relations.into_iter().filter(|(kind, _)| *kind == RelationType::LabelledBy as u32);
        Ok(labels.flat_map(|(_, labels)| labels).find_map(|label| self.sibling(label)))
    }

    /// The first descendant in `state`. The application searches for it in one call, which Qt refuses.
    pub async fn descendant_with(&self, state: State) -> Result<Option<Self>> {
        const MATCH_ALL: i32 = 1;
        const CANONICAL_ORDER: u32 = 1;
        let states = vec![state as u64 as i32, (state as u64 >> 32) as i32];
        let (no_attributes, no_roles, no_interfaces) =
            (HashMap::<&str, &str>::new(), vec![0i32; 4], Vec::<&str>::new());
        let rule = (
            states,
            MATCH_ALL,
            no_attributes,
            MATCH_ALL,
            no_roles,
            MATCH_ALL,
            no_interfaces,
            MATCH_ALL,
            false,
        );
        let found: Vec<Reference> =
            self.call("Collection", "GetMatches", &(rule, CANONICAL_ORDER, 1i32, true)).await?;
        Ok(found.into_iter().find_map(|node| self.sibling(node)))
    }

    pub async fn position_of(&self, cell: &Self) -> Result<(i32, i32)> {
        if let Ok(position) = cell.property("TableCell", "Position").await {
            return Ok(position);
        }
        let index = (cell.call::<i32>("Accessible", "GetIndexInParent", &()).await?,);
        try_join(self.call("Table", "GetRowAtIndex", &index), self.call("Table", "GetColumnAtIndex", &index))
            .await
    }
}
