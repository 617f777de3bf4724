//! JSON-RPC and XML-RPC, as Tryton and Odoo speak them. Both are read into the same calls and answers.

pub mod json_rpc;
pub mod params;
pub mod results;
pub mod xml_rpc;
