#!/bin/bash
# cluster.sh HOSTS [slurm] [sshd]: makes hosts n1, n2, ... as network namespaces on one bridge, says
# "ready" and waits. Run it in network, mount and PID namespaces of its own, which take it all away
# when it ends. Host i has 10.77.0.i, and the login node 10.77.0.254.
set -euo pipefail
hosts=$1 dir=/run/cluster
mount -t tmpfs none /run
mkdir -p $dir /run/netns /run/sshd
hostname login
printf '127.0.0.1 localhost\n10.77.0.254 login\n' >$dir/hosts
mount --bind $dir/hosts /etc/hosts
ip -batch - <<LINKS
link set lo up
link add switch type bridge
addr add 10.77.0.254/24 dev switch
link set switch up
LINKS
# All namespaces share one small table of learnt neighbours, which fixed ones do not fill.
neighbours=$(for i in $(seq "$hosts"); do printf 'neigh add 10.77.0.%d lladdr 02:00:00:00:00:%02x dev eth0\n' "$i" "$i"; done)
for i in $(seq "$hosts"); do
  echo "10.77.0.$i n$i" >>$dir/hosts
  ip -batch - <<<"netns add n$i
    link add port$i type veth peer name eth0 address $(printf 02:00:00:00:00:%02x "$i") netns n$i
    link set port$i master switch up"
  ip -n "n$i" -batch - <<<"link set lo up
    addr add 10.77.0.$i/24 dev eth0
    link set eth0 up
    $neighbours"
done

# on HOST COMMAND...: starts a daemon there, under the host's name.
on() { nsenter "--net=/run/netns/$1" unshare --uts sh -c 'hostname "$0" && exec "$@"' "$@" >>$dir/log 2>&1 & }

# await COMMAND...: tries it until it succeeds.
await() {
  for _ in {1..600}; do "$@" &>/dev/null && return; sleep 0.1; done
  cat $dir/log >&2
  return 1
}

if [[ $* == *sshd* ]]; then
  ssh-keygen -q -t ed25519 -N '' -f $dir/key
  printf 'IdentityFile %s\nUserKnownHostsFile /dev/null\nStrictHostKeyChecking no\nLogLevel error\nKexAlgorithms curve25519-sha256\n' \
    $dir/key >$dir/ssh_config
  mount --bind $dir/ssh_config /etc/ssh/ssh_config
  for i in $(seq "$hosts"); do
    on "n$i" "$(command -v sshd)" -D -e -f /dev/null -h $dir/key -o AuthorizedKeysFile=$dir/key.pub -o StrictModes=no -o PidFile=none
  done
  for i in $(seq "$hosts"); do await ssh "n$i" true; done
fi

if [[ $* == *slurm* ]]; then
  export SLURM_CONF=$dir/slurm.conf
  cat >$SLURM_CONF <<CONF
ClusterName=test
SlurmctldHost=login
SlurmUser=root
AuthInfo=socket=$dir/munge.socket
StateSaveLocation=$dir
SlurmdSpoolDir=$dir/spool-%n
SlurmdPidFile=$dir/%n.pid
SlurmctldPidFile=$dir/slurmctld.pid
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
NodeName=n[1-$hosts] CPUs=1
PartitionName=all Nodes=ALL Default=YES
CONF
  mungekey --create --keyfile=$dir/munge.key
  munged --foreground --force --key-file=$dir/munge.key --socket=$dir/munge.socket --pid-file=$dir/munge.pid --seed-file=$dir/seed >>$dir/log 2>&1 &
  await test -S $dir/munge.socket
  slurmctld -D >>$dir/log 2>&1 &
  await scontrol ping
  for i in $(seq "$hosts"); do on "n$i" slurmd -D -N "n$i"; done
  await sh -c "sinfo --noheader --states=idle --responding --format=%D | grep -qx $hosts"
fi

echo ready
# As process 1, the shell also reaps the orphans.
sleep infinity &
wait $!
