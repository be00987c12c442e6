#!/usr/bin/env bash
# A one-node Slurm with two stand-in GPUs, in the directory $1. Start it in new network, mount and
# process namespaces: nothing then listens outside, and everything ends with this script.
set -euo pipefail
cd "$1"
ip link set lo up
ip address add 127.0.0.2/8 dev lo
mkdir -p munge state spool dev
ln -s /dev/null dev/gpu0
ln -s /dev/zero dev/gpu1
echo "Name=gpu File=$PWD/dev/gpu[0-1]" >gres.conf
host=$(hostname -s)
cat >slurm.conf <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$PWD/munge/sock
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
MinJobAge=900
GresTypes=gpu
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
NodeName=$host NodeAddr=127.0.0.1 CPUs=8 RealMemory=32000 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
PartitionName=gpus Nodes=ALL MaxTime=INFINITE State=UP
PartitionName=cpus Nodes=ALL MaxTime=INFINITE State=UP
PartitionName=urgent Nodes=ALL MaxTime=INFINITE State=UP PriorityTier=2
CONF
mount --bind . /etc/slurm
mungekey --create --keyfile munge/key
munged --force --key-file munge/key --socket "$PWD/munge/sock" --pid-file munge/pid \
    --log-file munge/log --seed-file munge/seed
slurmctld -D -c >slurmctld.log 2>&1 &
slurmd -D >slurmd.log 2>&1 &
until sinfo -h -o %T 2>/dev/null | grep -qx idle; do sleep 0.3; done
echo ready
wait
