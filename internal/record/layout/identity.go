// Package layout describes what the database remembers of a channel file: which
// channel or device each name refers to, and the order of the devices. It computes
// what an edit means for stored messages, and does no I/O.
package layout

import (
	"cmp"
	"slices"
	"strconv"
)

// An Identity is a channel or a device, with its current and former names.
type Identity struct {
	// ID never changes. It is the first name, with a suffix if that was taken.
	// Messages, pauses and idempotency keys refer to it.
	ID     string   `json:"id"`
	Name   string   `json:"name"`
	Former []string `json:"former,omitempty"`
}

// HasName reports whether the name is the current one or a former one.
func (id Identity) HasName(name string) bool {
	return id.Name == name || slices.Contains(id.Former, name)
}

// A Claim is the name that a file gives to a channel or a device, with its renamed_from.
type Claim struct {
	Name, RenamedFrom string
	// ID is set if the claim was resolved before. Its identity is then left as it is.
	ID string
}

// Resolve finds or creates an identity for each claim. It returns their IDs, and the new
// list of all identities. A former name matches if no identity has that name now, so a
// node with an old file finds the same identity as the other nodes.
//
// A rename may ask for a name that an existing identity has. replaces then
// decides whether the renamed identity takes the name from the existing one.
func Resolve(known []Identity, claims []Claim, replaces func(renamed, existing string) bool) (ids []string, all []Identity) {
	r := resolver{all: slices.Clone(known), claims: claims, ids: make([]string, len(claims))}
	for i, c := range claims {
		r.ids[i] = c.ID
	}
	r.assign(func(c Claim) int { return r.renamed(c, replaces) })
	r.assign(func(c Claim) int { return r.named(c.Name) })
	r.assign(func(c Claim) int { return r.formerly(c.Name) })
	r.assign(r.add)
	for i, c := range claims {
		if c.ID == "" {
			r.rename(r.ids[i], c.Name)
		}
	}
	return r.ids, r.all
}

// A resolver is the state of one call of [Resolve]. Its methods that search return an index into all, or -1.
type resolver struct {
	all    []Identity
	claims []Claim
	ids    []string
}

// assign gives each claim that has no identity yet the one that find returns, if any.
func (r *resolver) assign(find func(Claim) int) {
	for i, c := range r.claims {
		if r.ids[i] != "" {
			continue
		}
		if at := find(c); at >= 0 {
			r.ids[i] = r.all[at].ID
		}
	}
}

func (r *resolver) unclaimed(fits func(Identity) bool) int {
	return slices.IndexFunc(r.all, func(id Identity) bool { return fits(id) && !slices.Contains(r.ids, id.ID) })
}

func (r *resolver) named(name string) int {
	return r.unclaimed(func(id Identity) bool { return id.Name == name })
}

// formerly finds an identity by a former name. It ignores one whose current name is in the file too.
func (r *resolver) formerly(name string) int {
	return r.unclaimed(func(id Identity) bool {
		return slices.Contains(id.Former, name) && !slices.ContainsFunc(r.claims, func(c Claim) bool { return c.Name == id.Name })
	})
}

func (r *resolver) renamed(c Claim, replaces func(renamed, existing string) bool) int {
	if c.RenamedFrom == "" {
		return -1
	}
	existing := r.named(c.Name)
	renamed := r.named(c.RenamedFrom)
	if renamed < 0 {
		renamed = r.formerly(c.RenamedFrom)
	}
	switch {
	case existing < 0:
		return renamed
	case renamed < 0, slices.Contains(r.all[existing].Former, c.RenamedFrom):
		return existing
	case replaces(r.all[renamed].ID, r.all[existing].ID):
		return renamed
	}
	return existing
}

// add creates an identity. Its ID is the claim's old name if it has one, because
// messages that were stored before identities existed refer to that name.
func (r *resolver) add(c Claim) int {
	name := c.Name
	if c.RenamedFrom != "" && !r.inUse(c.RenamedFrom) {
		name = c.RenamedFrom
	}
	r.all = append(r.all, Identity{ID: r.unused(name), Name: name})
	return len(r.all) - 1
}

// rename gives an identity a name. Any unclaimed identity that has the name gets a suffix.
func (r *resolver) rename(id, name string) {
	for i, other := range r.all {
		switch {
		case other.ID == id && other.Name != name:
			former := slices.DeleteFunc(slices.Clone(other.Former), func(old string) bool { return old == name })
			r.all[i] = Identity{ID: id, Name: name, Former: append(former, other.Name)}
		case other.ID != id && other.Name == name && !slices.Contains(r.ids, other.ID):
			r.all[i].Name = r.unused(name)
		}
	}
}

func (r *resolver) inUse(name string) bool {
	return slices.ContainsFunc(r.all, func(id Identity) bool { return id.ID == name || id.Name == name })
}

// unused adds a suffix to a name that is in use. No name in a file has a tilde.
func (r *resolver) unused(name string) string {
	free := name
	for n := 2; r.inUse(free); n++ {
		free = name + "~" + strconv.Itoa(n)
	}
	return free
}

// NameOf returns the current name of a device, or its ID if the channel does not know it.
func (c *Channel) NameOf(id string) string {
	for _, d := range c.Devices {
		if d.ID == id {
			return d.Name
		}
	}
	return id
}

// DeviceIDs gives the ID of each device that the channel has or had, by its current name.
func (c *Channel) DeviceIDs() map[string]string {
	ids := map[string]string{}
	for _, d := range c.Devices {
		ids[d.Name] = d.ID
	}
	return ids
}

// CurrentName returns what the device that has or had the name is called now.
func (c *Channel) CurrentName(name string) string {
	var current string
	for _, d := range c.Devices {
		if d.Name == name {
			return name
		}
		if slices.Contains(d.Former, name) {
			current = d.Name
		}
	}
	return cmp.Or(current, name)
}
