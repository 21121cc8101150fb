//! A profile, as XProf reads it.

use std::collections::BTreeMap;

use prost::Message;

/// A whole profile.
#[derive(Clone, PartialEq, Message)]
pub struct XSpace {
    /// One for each source of events.
    #[prost(message, repeated, tag = "1")]
    pub planes: Vec<XPlane>,
}

/// The events of a host or a device.
#[derive(Clone, PartialEq, Message)]
pub struct XPlane {
    /// Such as `/host:CPU`.
    #[prost(string, tag = "2")]
    pub name: String,
    /// One for each thread.
    #[prost(message, repeated, tag = "3")]
    pub lines: Vec<XLine>,
    /// The names of events, by their ids.
    #[prost(btree_map = "int64, message", tag = "4")]
    pub event_metadata: BTreeMap<i64, XEventMetadata>,
    /// The names of statistics, by their ids.
    #[prost(btree_map = "int64, message", tag = "5")]
    pub stat_metadata: BTreeMap<i64, XStatMetadata>,
}

/// A timeline.
#[derive(Clone, PartialEq, Message)]
pub struct XLine {
    /// Lines with one id are one timeline.
    #[prost(int64, tag = "1")]
    pub id: i64,
    /// The name of its thread.
    #[prost(string, tag = "2")]
    pub name: String,
    /// What its events' offsets count from, since the Unix epoch.
    #[prost(int64, tag = "3")]
    pub timestamp_ns: i64,
    /// They may nest.
    #[prost(message, repeated, tag = "4")]
    pub events: Vec<XEvent>,
}

/// A span of time.
#[derive(Clone, PartialEq, Message)]
pub struct XEvent {
    /// The id of its name.
    #[prost(int64, tag = "1")]
    pub metadata_id: i64,
    /// When it starts.
    #[prost(int64, optional, tag = "2")]
    pub offset_ps: Option<i64>,
    /// How long it lasts.
    #[prost(int64, tag = "3")]
    pub duration_ps: i64,
    /// Facts about it.
    #[prost(message, repeated, tag = "4")]
    pub stats: Vec<XStat>,
}

/// A fact about an event.
#[derive(Clone, PartialEq, Message)]
pub struct XStat {
    /// The id of its name.
    #[prost(int64, tag = "1")]
    pub metadata_id: i64,
    /// Its value: the name of the statistic with this id.
    #[prost(uint64, optional, tag = "7")]
    pub ref_value: Option<u64>,
}

/// What the events of one kind share.
#[derive(Clone, PartialEq, Message)]
pub struct XEventMetadata {
    /// Unique within a plane.
    #[prost(int64, tag = "1")]
    pub id: i64,
    /// What a viewer shows.
    #[prost(string, tag = "2")]
    pub name: String,
}

/// The name of a statistic, or a text that statistics refer to.
#[derive(Clone, PartialEq, Message)]
pub struct XStatMetadata {
    /// Unique within a plane.
    #[prost(int64, tag = "1")]
    pub id: i64,
    /// The text.
    #[prost(string, tag = "2")]
    pub name: String,
}
