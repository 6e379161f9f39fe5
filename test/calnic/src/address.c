// Address handles, multicast groups, and whether an address leads to a port.
#include "calnic.h"

static bool same_gid(const union ibv_gid *a, const union ibv_gid *b) { return !memcmp(a, b, sizeof *a); }

// check_address refuses what the kernel refuses. A merely wrong address passes, and leads nowhere.
int check_address(struct device *device, const struct ibv_ah_attr *address)
{
	struct port *port = find_port(device, address->port_num);
	if (!port)
		return violation(EINVAL, "an address names port %d, which does not exist", address->port_num);
	if (address->sl > 15 || address->grh.flow_label > IB_GRH_FLOWLABEL_MASK)
		return violation(EINVAL, "an address has its service level or flow label out of range");
	if (!address->is_global)
		return port->link == INFINIBAND && !port->grh_required ? 0 : violation(EINVAL, "this port needs a global route header");
	if (address->grh.sgid_index >= MAX_GIDS || gid_is_empty(&port->gids[address->grh.sgid_index].address))
		return violation(ENODATA, "GID index %d is empty", address->grh.sgid_index);
	const struct gid *source = &port->gids[address->grh.sgid_index];
	bool multicast = address->grh.dgid.raw[0] == 0xff;
	if (port->link == ROCE && !multicast && gid_is_ipv4(&source->address) != gid_is_ipv4(&address->grh.dgid))
		return violation(EINVAL, "the source and destination GIDs are of different families");
	return 0;
}

// Subnets are /24 and /64, with a router between them that passes only RoCE v2.
static bool routable(const struct gid *source, const struct ibv_global_route *grh)
{
	if (!memcmp(&source->address, &grh->dgid, gid_is_ipv4(&grh->dgid) ? 15 : 8))
		return true;
	bool link_local = source->address.raw[0] == 0xfe || grh->dgid.raw[0] == 0xfe;
	return source->type == IBV_GID_TYPE_ROCE_V2 && grh->hop_limit > 1 && !link_local;
}

bool addresses(const struct port *from, const struct ibv_ah_attr *address, const struct port *to)
{
	if (from->link != to->link || (from->link == INFINIBAND && address->dlid != to->lid))
		return false;
	if (!address->is_global)
		return !to->grh_required;
	const struct gid *source = &from->gids[address->grh.sgid_index];
	for (const struct gid *gid = to->gids; gid < to->gids + MAX_GIDS; gid++)
		if (gid->type == source->type && same_gid(&gid->address, &address->grh.dgid))
			return !gid_is_empty(&gid->address) && (from->link != ROCE || routable(source, &address->grh));
	return false;
}

// Two QPs talk if their keys match and at least one is a full member.
bool same_partition(const struct qp *a, const struct qp *b)
{
	enum { FULL_MEMBER = 0x8000 };
	uint16_t ours = a->port->pkeys[a->attr.pkey_index], theirs = b->port->pkeys[b->attr.pkey_index];
	return !((ours ^ theirs) & ~FULL_MEMBER) && (ours | theirs) & FULL_MEMBER;
}

EXPORT struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	if (check_address(device_of(pd->context), attr))
		return NULL;
	struct address_handle *handle = malloc(sizeof *handle);
	*handle = (struct address_handle){{.context = pd->context, .pd = pd}, *attr};
	domain_of(pd)->users++;
	return &handle->ibv;
}

// The responder leaves an InfiniBand-style header before every UD payload, also on RoCE v2.
EXPORT struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh, uint8_t number)
{
	struct ibv_ah_attr attr = {.dlid = wc->slid, .sl = wc->sl, .port_num = number, .is_global = wc->wc_flags & IBV_WC_GRH};
	struct port *port = find_port(device_of(pd->context), number);
	if (port && attr.is_global) {
		attr.grh = (struct ibv_global_route){.dgid = grh->sgid, .hop_limit = 255};
		for (int index = 0; index < MAX_GIDS; index++)
			if (same_gid(&port->gids[index].address, &grh->dgid) && port->gids[index].type == grh->next_hdr)
				attr.grh.sgid_index = index;
	}
	return ibv_create_ah(pd, &attr);
}

EXPORT int ibv_destroy_ah(struct ibv_ah *handle)
{
	domain_of(handle->pd)->users--;
	free(handle);
	return 0;
}

static struct membership *find_membership(const struct qp *qp, const union ibv_gid *group)
{
	for (struct membership *member = fabric->members; member < fabric->members + fabric->member_count; member++)
		if (member->qp == qp && (!group || same_gid(&member->group, group)))
			return member;
	return NULL;
}

bool in_any_group(const struct qp *qp) { return find_membership(qp, NULL); }

EXPORT int ibv_attach_mcast(struct ibv_qp *ibv, const union ibv_gid *group, uint16_t lid)
{
	struct qp *qp = qp_of(ibv);
	if (!qp->device->attr.max_mcast_grp)
		return errno = EOPNOTSUPP;
	bool multicast = gid_is_ipv4(group) ? group->raw[12] >> 4 == 0xe : group->raw[0] == 0xff;
	if (qp->kind != UD || !multicast || (qp->port->link == INFINIBAND && lid < 0xc000))
		return violation(EINVAL, "only a UD QP attaches, and only to a multicast address");
	lock(&fabric->lock);
	struct membership *member = find_membership(qp, group);
	if (!member)
		member = find_membership(NULL, NULL);
	if (!member && fabric->member_count < COUNT(fabric->members))
		member = &fabric->members[fabric->member_count++];
	if (member)
		*member = (struct membership){*group, qp};
	unlock(&fabric->lock);
	return member ? 0 : (errno = ENOMEM);
}

EXPORT int ibv_detach_mcast(struct ibv_qp *ibv, const union ibv_gid *group, uint16_t lid)
{
	struct membership *member = find_membership(qp_of(ibv), group);
	if (!member)
		return violation(EINVAL, "QP %#x is not attached to that group", ibv->qp_num);
	member->qp = NULL;
	return 0;
}
