// Faults that strike at a chosen message.
#include "calnic.h"

void read_faults(struct device *device)
{
	int index = device->index;
	device->faults = (struct faults){
		.qp = setting_number(index, 0, "FAULT_QP"),
		.loss_every = setting_number(index, 0, "LOSS_EVERY"),
		.stall_at = setting_number(index, 0, "STALL_AT"),
		.stall = setting_number(index, 0, "STALL_US") * MICROSECOND,
		.error_at = setting_number(index, 0, "ERROR_AT"),
		.error = setting_number(index, 0, "ERROR"),
		.damage_at = setting_number(index, 0, "DAMAGE_AT"),
		.damage = CORRUPT + setting_choice(index, 0, "DAMAGE", "corrupt,stale,drop"),
		.damage_offset = setting_number(index, 0, "DAMAGE_OFFSET"),
	};
}

void choose_faults(struct qp *qp, struct request *request)
{
	struct faults *faults = &qp->device->faults;
	if (!qp->faulty || !(faults->stall_at | faults->error_at | faults->damage_at))
		return;
	uint64_t message = ++faults->messages;
	if (message == faults->stall_at)
		request->stall = faults->stall;
	if (message == faults->error_at)
		request->error = faults->error;
	// Damage waits for a message that is long enough, and so passes over credits and probes.
	if (faults->damage_at && message >= faults->damage_at && request->sge.length > faults->damage_offset && !atomic_exchange(&faults->damaged, true))
		request->damage = faults->damage;
}

// count_passage counts a message into or out of a port, which may be another process's.
void count_passage(struct port *port)
{
	if (!port->down_at || ++port->passed != port->down_at)
		return;
	port->down = true;
	raise_event(port->process, (struct async_event){.device = port->device, .event = {{.port_num = port->number}, IBV_EVENT_PORT_ERR}});
}
