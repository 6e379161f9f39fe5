// Reads the CALNIC_ variables. The most specific one wins: a port's, a device's, the process's,
// the pose's, and then the default.
#include "calnic.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static const struct {
	const char *name, *fallback;
} known[] = {
	{"FABRIC", ""}, {"STATS", ""}, {"HOST", "1"}, {"DEVICES", "1"}, {"MEMLOCK", ""}, {"ACCESSES", ""},

	{"MODE", "strict"}, {"PAYLOAD", ""}, {"POSE", "connectx6"}, {"NAME", ""}, {"PORTS", "1"},
	{"VENDOR", "0"}, {"PART", "0"}, {"FIRMWARE", "1.0.0"}, {"QP_TYPES", "rc,ud"},
	{"OPS", "write,write-imm,send,send-imm,read,compare-swap,fetch-add"},
	{"MAX_QPS", "131072"}, {"MAX_DEPTH", "32768"}, {"MAX_CQ", "4194303"}, {"MAX_SRQ", "32767"},
	{"MAX_READS", "16"}, {"MAX_INLINE", "0"}, {"MAX_MESSAGE", "1073741824"}, {"MAX_GROUPS", "0"},
	{"WR_API", "0"}, {"THREAD_DOMAINS", "0"}, {"IN_ORDER", "0"}, {"DMABUF", "0"},
	{"RETRY_FOREVER", "0"}, {"OPEN_ERRNO", "0"}, {"MAX_BATCH", "0"}, {"OWN_UDP_PORTS", "0"}, {"ECE", "0"},
	{"EFA_LEVELS", "0"}, {"MAX_INLINE_WRITE", "0"}, {"DATA_DIRECT", ""}, {"CLOCK_KHZ", "0"}, {"CLOCK_BITS", "63"},

	{"LINK", "roce"}, {"STATE", "active"}, {"MTU", "4096"}, {"SPEED", "100"}, {"GIDS", ""},
	{"PKEYS", "0xffff"}, {"GRH_REQUIRED", "0"}, {"NETDEV", ""}, {"SUBNET", ""}, {"SM_LID", "1"},
	{"VLANS", ""}, {"DEFAULT_TOS", "0"},

	{"RATE", "0"}, {"OVERHEAD", "0"}, {"RTT_US", "0"}, {"QP_RATE", "0"}, {"DOORBELL_US", "0"},
	{"RECEIVE_US", "0"}, {"SLOW_UDP_PORT", "0"}, {"SLOW_RATE", "0"}, {"PATH_RATE", "0"}, {"RAMP_MS", "0"},
	{"GPU_RATE", "0"}, {"GPU_UNREACHABLE", "0"}, {"TRANSLATIONS", "0"}, {"MISS_US", "1"},

	{"DROP", "none"}, {"MAX_PACKET", "4096"}, {"LOSS_EVERY", "0"}, {"DOWN_AT", "0"},
	{"FAULT_QP", "-1"}, {"STALL_AT", "0"}, {"STALL_US", "0"}, {"ERROR_AT", "0"}, {"ERROR", "12"},
	{"DAMAGE_AT", "0"}, {"DAMAGE", "corrupt"}, {"DAMAGE_OFFSET", "0"},
};

void die(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	fputs("calnic: ", stderr);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
	_exit(70);
}

static const char *fallback(const char *name, size_t length)
{
	for (size_t i = 0; i < COUNT(known); i++)
		if (strlen(known[i].name) == length && !memcmp(known[i].name, name, length))
			return known[i].fallback;
	return NULL;
}

// A misspelt setting would let a test pass without the fault that it means to test.
void check_settings(void)
{
	for (char **entry = environ; *entry; entry++) {
		if (strncmp(*entry, "CALNIC_", 7))
			continue;
		const char *name = *entry + 7;
		while (isdigit(*name) || *name == '_')
			name++;
		if (!fallback(name, strcspn(name, "=")))
			die("unknown setting %s", *entry);
	}
}

const char *setting(int device, int port, const char *name)
{
	char variables[3][64];
	snprintf(variables[0], sizeof *variables, "CALNIC_%d_%d_%s", device, port, name);
	snprintf(variables[1], sizeof *variables, "CALNIC_%d_%s", device, name);
	snprintf(variables[2], sizeof *variables, "CALNIC_%s", name);
	const char *value = NULL;
	for (size_t i = 0; i < COUNT(variables) && !value; i++)
		value = getenv(variables[i]);
	if (!value && !strcmp(name, "SPEED") && setting_number(device, port, "RATE"))
		value = setting(device, port, "RATE");
	if (!value && device >= 0 && strcmp(name, "POSE"))
		value = pose_setting(setting(device, 0, "POSE"), name);
	return value ? value : fallback(name, strlen(name));
}

double setting_number(int device, int port, const char *name)
{
	const char *text = setting(device, port, name);
	char *end;
	double value = strtod(text, &end);
	if (*end || end == text)
		die("%s=%s is not a number", name, text);
	return value;
}

static int position(const char *name, const char *word, size_t length, const char *choices)
{
	const char *choice = choices;
	for (int index = 0; *choice; index++) {
		size_t span = strcspn(choice, ",");
		if (span == length && !memcmp(choice, word, length))
			return index;
		choice += span + (choice[span] == ',');
	}
	die("%s takes %s, not %.*s", name, choices, (int)length, word);
}

// setting_choice gives the value's position among the comma-separated choices.
int setting_choice(int device, int port, const char *name, const char *choices)
{
	const char *text = setting(device, port, name);
	return position(name, text, strlen(text), choices);
}

// setting_set gives a bit for each word of the value, by its position among the choices.
unsigned setting_set(int device, const char *name, const char *choices)
{
	unsigned set = 0;
	for (const char *word = setting(device, 0, name); *word;) {
		size_t length = strcspn(word, ",");
		set |= 1u << position(name, word, length, choices);
		word += length + (word[length] == ',');
	}
	return set;
}
