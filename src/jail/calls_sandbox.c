/*
 * What builds and test suites call. Not here: bpf, io_uring, keyrings, perf events, userfaultfd,
 * file handles, fanotify, the kernel's log, modules, clocks, swap and reboot.
 */
#include "jail/filter.h"

/* clang-format off */
const char *const calls_programs[] = {
	/* Files. */
	"chown", "fchown", "fchownat", "lchown", "mknod", "mknodat", "truncate", "sync", "utimes",
	"futimesat", "getdents", "preadv2", "pwritev2", "readahead", "splice", "tee", "vmsplice",
	"close_range", "memfd_create", "getxattr", "lgetxattr", "fgetxattr", "setxattr",
	"lsetxattr", "fsetxattr", "listxattr", "llistxattr", "flistxattr", "removexattr",
	"lremovexattr", "fremovexattr", "inotify_init", "inotify_init1", "inotify_add_watch",
	"inotify_rm_watch", "io_setup", "io_destroy", "io_submit", "io_cancel", "io_getevents",
	/* Sockets. */
	"socket", "socketpair", "bind", "listen", "accept", "accept4", "connect", "setsockopt",
	"sendmmsg", "recvmmsg",
	/* Memory. */
	"msync", "mincore", "mlock", "mlock2", "munlock", "mlockall", "munlockall", "get_mempolicy",
	"pkey_alloc", "pkey_free", "pkey_mprotect",
	/* Processes, and debugging them. */
	"execveat", "getsid", "pause", "tkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo",
	"pidfd_open", "pidfd_send_signal", "get_robust_list", "futex_waitv", "personality",
	"ptrace", "process_vm_readv", "process_vm_writev", "getrlimit", "setrlimit", "getpriority",
	"setpriority", "ioprio_get", "ioprio_set", "sched_getparam", "sched_setparam",
	"sched_getscheduler", "sched_setscheduler", "sched_getattr", "sched_setattr",
	"sched_get_priority_min", "sched_get_priority_max", "sched_rr_get_interval",
	"sched_setaffinity",
	"capget", "setuid", "setgid", "setreuid", "setregid", "setresuid", "setresgid", "setfsuid",
	"setfsgid", "setgroups",
	/* Waiting. */
	"epoll_create", "epoll_pwait2", "eventfd", "signalfd", "timerfd_gettime", "getitimer",
	"timer_create", "timer_settime", "timer_gettime", "timer_getoverrun", "timer_delete",
	/* System V and POSIX IPC. */
	"shmget", "shmat", "shmdt", "shmctl", "semget", "semop", "semtimedop", "semctl", "msgget",
	"msgsnd", "msgrcv", "msgctl", "mq_open", "mq_unlink", "mq_timedsend", "mq_timedreceive",
	"mq_notify", "mq_getsetattr",
	/* These take a capability, which only the program that furnishes the sandbox has. */
	"mount", "sethostname",
	NULL
};
/* clang-format on */
