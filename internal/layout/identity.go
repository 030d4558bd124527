// Package layout describes what the database remembers of a channel file: which
// channel or device each name stands for, and the order of the devices. It works
// out what an edit means for stored messages, and does no I/O.
package layout

import (
	"cmp"
	"slices"
	"strconv"
)

// An Identity is a channel or a device, over all of its names.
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

// A Claim is how a file names a channel or a device.
type Claim struct {
	Name, RenamedFrom string
	// ID is set if the claim was resolved before. Its identity is then left as it is.
	ID string
}

// Resolve gives each claim an identity, and returns their IDs with the new list
// of all identities. A former name counts where nothing has that name now, so a
// node with an old file finds the same identity as the others.
//
// If one identity has a claim's name and another has its old name, replaces
// decides whether the renamed one takes the name over.
func Resolve(known []Identity, claims []Claim, replaces func(renamed, holder string) bool) (ids []string, all []Identity) {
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

// A resolver's methods return an index into all, or -1.
type resolver struct {
	all    []Identity
	claims []Claim
	ids    []string
}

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

// formerly leaves out an identity whose current name is in the file too.
func (r *resolver) formerly(name string) int {
	return r.unclaimed(func(id Identity) bool {
		return slices.Contains(id.Former, name) && !slices.ContainsFunc(r.claims, func(c Claim) bool { return c.Name == id.Name })
	})
}

func (r *resolver) renamed(c Claim, replaces func(renamed, holder string) bool) int {
	if c.RenamedFrom == "" {
		return -1
	}
	holder, renamed := r.named(c.Name), r.named(c.RenamedFrom)
	if renamed < 0 {
		renamed = r.formerly(c.RenamedFrom)
	}
	switch {
	case holder < 0:
		return renamed
	case renamed < 0, slices.Contains(r.all[holder].Former, c.RenamedFrom):
		return holder
	case replaces(r.all[renamed].ID, r.all[holder].ID):
		return renamed
	}
	return holder
}

// add starts from the old name, since messages that were stored before identities were kept refer to that.
func (r *resolver) add(c Claim) int {
	name := c.Name
	if c.RenamedFrom != "" && !r.inUse(c.RenamedFrom) {
		name = c.RenamedFrom
	}
	r.all = append(r.all, Identity{ID: r.unused(name), Name: name})
	return len(r.all) - 1
}

// rename also takes the name from any other identity that has it.
func (r *resolver) rename(id, name string) {
	for i, other := range r.all {
		switch {
		case other.ID == id && other.Name != name:
			former := slices.DeleteFunc(slices.Clone(other.Former), func(old string) bool { return old == name })
			r.all[i] = Identity{id, name, append(former, other.Name)}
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
