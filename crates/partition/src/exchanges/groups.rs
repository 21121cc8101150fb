//! The devices that a collective's groups stand for.

use pjrt_cpu_ir::{Collective, CollectiveKind, GroupMode, Result, ensure};

use crate::Grid;

impl Grid {
    /// Groups of partitions, as groups of devices.
    pub(crate) fn in_each_replica(self, groups: &[Vec<usize>]) -> Vec<Vec<usize>> {
        let in_replica = |replica: usize| {
            groups.iter().map(move |group| group.iter().map(|own| replica * self.partitions + own).collect())
        };
        (0..self.replicas).flat_map(in_replica).collect()
    }

    /// The groups as lists of devices, of which none receives twice.
    pub(super) fn groups(self, collective: &Collective) -> Result<Vec<Vec<usize>>> {
        let (Self { replicas, partitions }, kind) = (self, collective.kind);
        let limit = match collective.mode {
            GroupMode::CrossReplica | GroupMode::CrossReplicaAndPartition => replicas,
            GroupMode::CrossPartition => partitions,
            GroupMode::FlattenedIds => self.count(),
        };
        let mut listed = collective.groups.clone();
        if listed.is_empty() && kind != CollectiveKind::Permute {
            listed.push((0..limit).collect());
        }
        let is_valid = |group: &Vec<usize>| !group.is_empty() && group.iter().all(|&member| member < limit);
        ensure!(
            listed.iter().all(is_valid),
            "the groups {listed:?} do not fit {replicas} replicas of {partitions} partitions"
        );
        let by_partition = |group: &Vec<usize>| -> Vec<Vec<usize>> {
            (0..partitions).map(|own| group.iter().map(|replica| replica * partitions + own).collect()).collect()
        };
        let groups = match collective.mode {
            GroupMode::CrossReplica => listed.iter().flat_map(by_partition).collect(),
            GroupMode::CrossPartition => self.in_each_replica(&listed),
            GroupMode::CrossReplicaAndPartition => listed.iter().map(|group| by_partition(group).concat()).collect(),
            GroupMode::FlattenedIds => listed,
        };
        let mut receives = vec![false; self.count()];
        for &device in groups.iter().flat_map(|group| &group[usize::from(kind == CollectiveKind::Permute)..]) {
            ensure!(!std::mem::replace(&mut receives[device], true), "device {device} receives twice");
        }
        if let Some(device) = receives.iter().position(|receives| !receives) {
            ensure!(
                matches!(kind, CollectiveKind::Permute | CollectiveKind::Broadcast),
                "device {device} is in no group"
            );
        }
        Ok(groups)
    }
}
