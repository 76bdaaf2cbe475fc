#include "client/session.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/say.h"
#include "base/signals.h"
#include "client/pump.h"
#include "client/terminal.h"
#include "monitor/link.h"

/* A second Ctrl-C this soon after the first ends the command, whatever it makes of it. */
#define IMPATIENCE_MS 2000
/* For output that nobody is reading, once the sandbox has been cut short. */
#define LAST_OUTPUT_MS 1000
/* Nothing tells a job that it has been brought to the foreground. */
#define FOREGROUND_POLL_MS 100

struct session {
	const struct command *command;
	struct outcome *outcome;
	struct strv *quarantined;
	char **child;
	const struct session_streams *streams;
	int link_fd, signal_fd;
	int input_fd;  /* until the command starts: one that never does must not eat the input */
	int output_fd; /* until it is relayed */
	struct child pumps[3];
	struct terminal terminal;
	uint64_t impatient_until_ms;
	bool started, ended;
};

static void session_close(struct session *session)
{
	for (size_t i = 0; i < ARRAY_LEN(session->pumps); i++)
		child_kill(&session->pumps[i]);
	terminal_leave(&session->terminal);
	fd_close(&session->input_fd);
	fd_close(&session->output_fd);
	fd_close(&session->signal_fd);
}

static int catch_signals(struct session *session, struct err *err)
{
	static const int wanted[] = { SIGINT,  SIGTERM,  SIGHUP,  SIGQUIT, SIGUSR1,
				      SIGUSR2, SIGWINCH, SIGCONT, 0 };
	sigset_t caught;

	signal(SIGPIPE, SIG_IGN);
	session->signal_fd = signals_catch_heeded(wanted, &caught);
	return session->signal_fd < 0 ? err_sys(err, "cannot watch for signals") : 0;
}

/*
 * May be repeated. With a terminal it waits until the caller's is raw, which would otherwise double
 * each carriage return and echo its answer to a program's query.
 */
static int relay_output(struct session *session, struct err *err)
{
	const struct session_streams *streams = session->streams;
	uint64_t limit = streams->fds[1] < 0 ? 0 : streams->output_limit ?: UINT64_MAX;

	if (session->output_fd < 0)
		return 0;
	return pump_output(&session->output_fd, streams->fds[1], limit, &session->pumps[1], err);
}

static int request_command(struct session *session, struct err *err)
{
	AUTO(buf_free) struct buf bytes = { 0 };
	AUTO_CLOSE int errors_fd = -1;
	const struct session_streams *streams = session->streams;
	int theirs[3] = { -1, -1, -1 };
	int r = 0;

	command_put(&bytes, session->command);
	/* A monitor that has already gone has left its reason on the link. */
	if (socket_pair(SOCK_STREAM, &session->input_fd, &theirs[0]) < 0 ||
	    socket_pair(SOCK_STREAM, &session->output_fd, &theirs[1]) < 0 ||
	    socket_pair(SOCK_STREAM, &errors_fd, &theirs[2]) < 0 ||
	    (packet_send_file(session->link_fd, PACKET_EXEC, buf_span(&bytes), theirs, 3) < 0 &&
	     errno != EPIPE && errno != ECONNRESET))
		r = err_sys(err, "cannot hand the command to the monitor");
	for (size_t i = 0; i < ARRAY_LEN(theirs); i++)
		fd_close(&theirs[i]);
	if (r < 0 || (!session->command->terminal && relay_output(session, err) < 0))
		return err_result(err);
	return pump_output(&errors_fd, streams->fds[2], streams->errors_limit ?: UINT64_MAX,
			   &session->pumps[2], err);
}

/* If the monitor has gone, its last packet says why. */
static void tell_monitor(const struct session *session, enum packet_type type, struct span fields)
{
	(void)!packet_send(session->link_fd, type, fields);
}

static void sync_terminal(struct session *session)
{
	AUTO(buf_free) struct buf fields = { 0 };
	struct winsize size;

	if (!session->command->terminal || ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0)
		return;
	if (session->started)
		terminal_enter(&session->terminal);
	put_le16(&fields, size.ws_row);
	put_le16(&fields, size.ws_col);
	if (session->terminal.raw || !session->started)
		tell_monitor(session, PACKET_RESIZE, buf_span(&fields));
}

static int take_signal(const struct session *session)
{
	struct signalfd_siginfo info;

	CHECK(read_some(session->signal_fd, &info, sizeof(info)) == sizeof(info));
	return (int)info.ssi_signo;
}

static void on_signal(struct session *session, int number)
{
	bool interrupts = number == SIGINT || number == SIGQUIT;
	bool stops = number == SIGTERM || number == SIGHUP ||
		     (interrupts && clock_now_ms() < session->impatient_until_ms);
	uint8_t field = (uint8_t)number;

	if (number == SIGWINCH || number == SIGCONT)
		sync_terminal(session);
	else
		tell_monitor(session, stops ? PACKET_INTERRUPT : PACKET_SIGNAL, span_of(&field, 1));
	if (interrupts)
		session->impatient_until_ms = clock_now_ms() + IMPATIENCE_MS;
}

static void show_notice(const struct session *session, struct span text)
{
	/* A raw terminal does not return the carriage by itself. */
	bool raw = session->terminal.raw && session->command->joined_output;

	if (raw)
		(void)!write_all(STDERR_FILENO, "\r\n", 2);
	say("%.*s", (int)text.len, text.data);
	if (raw)
		(void)!write_all(STDERR_FILENO, "\r", 1);
}

static int on_packet(struct session *session, struct err *err)
{
	AUTO(packet_close) struct packet packet = { 0 };

	if (packet_receive(session->link_fd, &packet, err) < 0)
		return err_result(err);
	if (packet.type == PACKET_STARTED && !session->started) {
		session->started = true;
		free(*session->child);
		*session->child = read_optional_string(&packet.fields);
		sync_terminal(session);
		if (relay_output(session, err) < 0)
			return err_result(err);
		return pump_input(session->streams->fds[0], &session->input_fd,
				  session->command->terminal, &session->pumps[0], err);
	}
	if (packet.type == PACKET_QUARANTINED)
		strv_take(session->quarantined, read_string(&packet.fields));
	if (packet.type == PACKET_NOTICE)
		show_notice(session, read_blob(&packet.fields));
	if (packet.type == PACKET_ENDED) {
		outcome_read(&packet.fields, session->outcome);
		session->ended = true;
	}
	return reader_done(&packet.fields) ? 0
					   : err_set(err, EBADMSG, "the monitor spoke nonsense");
}

static int attend(struct session *session, struct err *err)
{
	struct pollfd sources[] = { { session->link_fd, POLLIN, 0 },
				    { session->signal_fd, POLLIN, 0 } };

	while (!session->ended) {
		bool backgrounded =
			session->command->terminal && session->started && !session->terminal.raw;
		int ready =
			poll(sources, ARRAY_LEN(sources), backgrounded ? FOREGROUND_POLL_MS : -1);

		if (ready == 0)
			sync_terminal(session);
		if (ready > 0 && sources[1].revents)
			on_signal(session, take_signal(session));
		if (ready > 0 && sources[0].revents && on_packet(session, err) < 0)
			return err_result(err);
	}
	return 0;
}

static bool was_cut_short(const struct outcome *outcome)
{
	return outcome->reason == REASON_DEADLINE || outcome->reason == REASON_STOPPED ||
	       outcome->reason == REASON_FAILED || outcome->reason == REASON_TIMEOUT;
}

/* What is left fits in a socket's buffer, but its reader may be slow, or may never come. */
static void finish_output(struct session *session, int fd, uint64_t until_ms)
{
	struct child *pump = &session->pumps[fd];
	struct pollfd sources[] = { { pump->pidfd, POLLIN, 0 }, { session->signal_fd, POLLIN, 0 } };
	struct outcome *outcome = session->outcome;

	for (uint64_t now_ms; !sources[0].revents;) {
		int number = sources[1].revents ? take_signal(session) : 0;

		if (number == SIGINT || number == SIGTERM || number == SIGHUP ||
		    number == SIGQUIT) {
			outcome_set(outcome, REASON_STOPPED, EXIT_SIGNAL_BASE + number,
				    "stopped before all the output was read");
			return;
		}
		if ((now_ms = clock_now_ms()) >= until_ms) {
			if (!was_cut_short(outcome))
				outcome_set(outcome,
					    session->command->timeout_ms ? REASON_TIMEOUT
									 : REASON_DEADLINE,
					    EXIT_DEADLINE,
					    "the time ran out before all the output was read");
			return;
		}
		poll(sources, ARRAY_LEN(sources), (int)MIN(until_ms - now_ms, LAST_OUTPUT_MS));
	}

	int status = child_wait(pump);

	if (status != 0 && !was_cut_short(outcome))
		outcome_set(outcome, REASON_FAILED, EXIT_CORDON_FAILED,
			    "cannot write the command's %s: %s",
			    fd == STDOUT_FILENO ? "output" : "errors",
			    status < EXIT_SIGNAL_BASE ? strerror(status) : "a helper was killed");
}

int session_run(struct handle *handle, const struct command *command,
		const struct session_streams *streams, uint64_t patience_ms,
		struct outcome *outcome, struct err *err)
{
	AUTO(session_close)
	struct session session = {
		.command = command,
		.outcome = outcome,
		.quarantined = &handle->quarantined,
		.child = &handle->child,
		.streams = streams,
		.link_fd = handle->link_fd,
		.signal_fd = -1,
		.input_fd = -1,
		.output_fd = -1,
		.terminal.saved = command->modes,
	};
	uint64_t deadline_ms = clock_now_ms() + patience_ms;

	if (catch_signals(&session, err) < 0 || request_command(&session, err) < 0)
		return err_result(err);
	if (attend(&session, err) < 0) {
		if (err->code != EPIPE)
			return err_result(err);
		handle_describe_loss(handle, outcome);
	}
	child_kill(&session.pumps[STDIN_FILENO]);
	if (relay_output(&session, err) < 0)
		return err_result(err);
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
		finish_output(&session, fd,
			      MAX(was_cut_short(outcome) ? 0 : deadline_ms,
				  clock_now_ms() + LAST_OUTPUT_MS));
	if (session.terminal.raw && outcome->reason != REASON_EXITED)
		terminal_reset_screen();
	return 0;
}
