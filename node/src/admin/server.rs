use aep_protocol::api::MAX_ANSWER_BYTES;
use aep_protocol::{Code, Problem, json};
use aep_system::private_file;
use axum::Router;
use axum::extract::Request;
use axum::routing::post;
use serde_json::Value;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;

use super::{Door, FORMAT, PATH};
use crate::error::at;
use crate::http::{Answer, Api, Json};
use crate::{Error, Folder, Node};
use aep_system::HttpServer;

/// Opens the admin channel, and tells whoever can read the folder where it is.
pub(crate) fn serve(socket: TcpListener, node: &Node, folder: &Folder) -> Result<HttpServer, Error> {
    let path = folder.admin_file();
    let token = hex::encode(node.gateway().ports().random.bytes::<32>());
    let door =
        Door { format: FORMAT, address: socket.local_addr().map_err(at(&path))?, token: token.clone() };
    private_file::replace(&path, &json::encode(&door)).map_err(at(&path))?;
    let api = node.api.clone();
    let router = Router::new().route(PATH, post(async move |request| obey(api, token, request).await));
    Ok(HttpServer::serve(socket, router))
}

async fn obey(api: Api, token: String, request: Request) -> Answer<Value> {
    let given = request.uri().query().and_then(|query| query.strip_prefix("token=")).unwrap_or_default();
    if !bool::from(given.as_bytes().ct_eq(token.as_bytes())) {
        return Err(
            Problem::new(Code::NotPermitted, "the admin channel needs the token in admin.json").into()
        );
    }
    let body =
        axum::body::to_bytes(request.into_body(), MAX_ANSWER_BYTES).await.map_err(Problem::malformed)?;
    let order: super::Order = json::decode(&body)?;
    // The operator may see the cause of a failed store, which a stranger may not.
    match order.carry_out(&api.gateway, Some(&api.federation)).await {
        Err(aep_gateway::Error::Store(cause)) => Err(Problem::unavailable(cause).into()),
        result => Ok(Json(result?)),
    }
}
