//! The end of a container's log, in bounded time and memory.

use std::io::{self, Read, Seek};
use std::{fs::File, path::Path, time::Duration};

use futures::AsyncReadExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::LogParams;
use tokio::time::timeout;

use super::{ApiError, ApiServer};

/// Enough for an exception that much output follows.
const LINE_LIMIT: i64 = 2000;
const KEPT_BYTES: usize = 512 << 10;
/// The kubelet cuts a log at its end, so one that is longer than this is given up.
const READ_BYTES: usize = 64 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(10);

impl ApiServer {
    /// Each line starts with its time.
    pub async fn log(&self, namespace: &str, pod: &str, container: &str, previous: bool) -> Result<Vec<u8>, ApiError> {
        let container = Some(container.to_owned());
        let params =
            LogParams { container, previous, tail_lines: Some(LINE_LIMIT), timestamps: true, ..LogParams::default() };
        let failed = |error: io::Error| ApiError::Transport(std::sync::Arc::new(error));
        let read = async {
            let mut stream = std::pin::pin!(self.typed::<Pod>(namespace).log_stream(pod, &params).await?);
            let mut tail = Vec::new();
            for _ in 0..READ_BYTES / KEPT_BYTES {
                let more = (&mut stream).take(KEPT_BYTES as u64).read_to_end(&mut tail).await.map_err(failed)?;
                tail.drain(..tail.len().saturating_sub(KEPT_BYTES));
                if more < KEPT_BYTES {
                    return Ok(tail);
                }
            }
            Err(ApiError::TooLarge(READ_BYTES >> 20))
        };
        timeout(TIME_LIMIT, read).await.map_err(|_| ApiError::Timeout)?
    }
}

pub fn tail_of_file(path: &Path) -> io::Result<Vec<u8>> {
    let length = path
        .metadata()
        .and_then(|file| if file.is_file() { Ok(file.len()) } else { Err(io::ErrorKind::NotFound.into()) })?;
    let (mut file, mut tail) = (File::open(path)?, Vec::new());
    file.seek(io::SeekFrom::Start(length.saturating_sub(KEPT_BYTES as u64)))?;
    file.take(KEPT_BYTES as u64).read_to_end(&mut tail)?;
    Ok(tail)
}
