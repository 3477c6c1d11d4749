# Guest only: runs jobs under a real cgroup v2 and a real Slurm. test/slow/test_guest.py judges what it prints.
root=/sys/fs/cgroup
section() { echo "=== $1"; }
group() { mkdir "$root/$1" && echo "$2" >"$root/$1/memory.max"; }
within() { bash -c 'echo $$ >$0/cgroup.procs; exec "$@"' "$root/$1" "${@:2}"; }
container() {
  within "$1" unshare -Cpmf --mount-proc \
    bash -c 'umount /sys/fs/cgroup; mount -t cgroup2 -o ro none /sys/fs/cgroup; exec "$@"' - "${@:2}"
}
await() { for _ in $(seq "$1"); do eval "$2" && return; sleep 1; done; }

# As in Kubernetes, the kill takes the launcher too. The report is read in the restarted container.
section restarted-container
group first 150M && echo 1 >$root/first/memory.oom.group
container first memvigil run --dir /runs/pod -- python3 leak.py 2>/dev/null
sleep 1 && rmdir $root/first && group second 150M
container second memvigil report /runs/pod

section hidden-ancestor
group outer 150M && echo +memory >$root/outer/cgroup.subtree_control && group outer/inner max
container outer/inner memvigil run --dir /runs/hidden -- python3 leak.py

section memory-high
group throttled 300M && echo 120M >$root/throttled/memory.high
within throttled memvigil run --dir /runs/high -- python3 leak.py 2>/tmp/high &
await 60 'grep -q oom_forecast /tmp/high'
echo 1 >$root/throttled/cgroup.kill && cat /tmp/high

section swap
dd if=/dev/zero of=/swap bs=1M count=200 status=none && chmod 600 /swap && mkswap -q /swap && swapon /swap
group swapping 100M && echo 100M >$root/swapping/memory.swap.max
within swapping memvigil run --dir /runs/swap -- python3 leak.py
swapoff /swap

section slurm
. ./slurm-up.sh

section two-tasks
timeout 150 srun --mem=300M -n2 memvigil run --dir /runs/slurm --act-on oom_forecast --exec 'echo action >>/tmp/actions' \
  -- python3 leak.py
cat /tmp/actions

section requeue
job=$(sbatch --parsable --mem=200M --open-mode=append -o /tmp/requeue \
  --wrap 'memvigil run -q --dir /runs/requeue --act-on oom_forecast --signal USR1 -- python3 resumable.py')
# Slurm would hold a requeued job for two minutes.
await 240 'scontrol update JobId=$job StartTime=now 2>/dev/null; [ -z "$(squeue -hj $job)" ]'
cat /tmp/requeue && scontrol show job "$job" | grep -oE '(JobState|Restarts)=\w+'

section unconfined
sed -i 's/Space=yes/Space=no/' /etc/slurm/cgroup.conf && scontrol reconfigure && sleep 3
timeout 150 srun --mem=300M -n2 memvigil run --dir /runs/unconfined -- timeout 40 python3 leak.py 160
