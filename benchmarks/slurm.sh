#!/usr/bin/env bash
# Does a sweep survive a real Slurm? One job is pre-empted, and another told that its time is up.
# Starts a cluster of one node on loopback. Needs root, and Debian's slurm-wlm and munge.
set -euo pipefail
bin=$(cd "$(dirname "$0")/../.venv/bin" && pwd)
scratch=$(mktemp -d) node=$(hostname -s)
chmod 755 "$scratch" && cd "$scratch" && mkdir state spool
export SLURM_CONF=$scratch/slurm.conf OMP_NUM_THREADS=1
trap 'scancel --user=root; sleep 2; kill $(cat "$scratch"/*.pid); rm -rf "$scratch"' EXIT

cat > slurm.conf <<CONF
ClusterName=one
SlurmctldHost=$node(127.0.0.1)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket=$scratch/munge.socket,cred_expire=10
SlurmUser=root
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/slurmd.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
KillWait=2
SchedulerParameters=sched_interval=2
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=$node NodeAddr=127.0.0.1 CPUs=1
PartitionName=low Nodes=$node Default=YES PriorityTier=1
PartitionName=high Nodes=$node PriorityTier=2 PreemptMode=OFF
CONF
mungekey --create --keyfile munge.key
munged --force --key-file "$scratch/munge.key" --socket "$scratch/munge.socket" \
  --pid-file "$scratch/munged.pid" --log-file "$scratch/munged.log" --seed-file "$scratch/munged.seed"
slurmctld && slurmd

"$bin/beliefprobe" organism --beta 0.3 --steps 20 --out model > /dev/null
cat > study.toml <<STUDY
models = "model"
seeds = [0, 1]
experiments = "play"
dtype = "float32"
[play]
games = 1000
batch_size = 4
[slurm]
gpus = 0
cpus = 1
STUDY
"$bin/beliefprobe" sweep study.toml --slurm --out queued &
sweep=$!

shards() { find queued/*"seed$1"*/shards -name tensors.safetensors 2> /dev/null | wc -l; }
under_way() { until (( $(shards "$1" || true) > 20 )); do kill -0 $sweep; sleep 0.2; done; }
under_way 0 && sbatch --partition high --output /dev/null --wrap 'sleep 3'
echo "Pre-empted at $(shards 0) shards."
under_way 1 && scancel --signal USR2 "$(cat queued/jobs/*seed1*/slurm_id)"
echo "Signalled at $(shards 1) shards."
wait $sweep
scontrol show job | grep -A4 JobName=beliefprobe | grep -o 'Restarts=[0-9]*' | tee restarts
[ "$(grep -c 'Restarts=[1-9]' restarts)" = 2 ]

"$bin/beliefprobe" sweep study.toml --out local
"$bin/python" - <<'PYTHON'
from pathlib import Path
import pandas as pd
from beliefprobe.study import Run

for folder in Path("local").glob("model-*"):
    ours, theirs = (Run.open(x).games for x in (Path("queued", folder.name), folder))
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-3)
    print(folder.name, "has the same games.")
PYTHON
