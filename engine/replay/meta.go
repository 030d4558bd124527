package replay

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/record"
)

// metaDiff compares the metadata with which the message leaves its stage.
func (c *comparison) metaDiff() []string {
	was, now := record.DecodeMeta(cmp.Or(c.stored.Final.Meta, c.stored.Received.Meta)), c.result.Message.Meta
	d := c.newDiff()
	for _, name := range names(was, now) {
		before, had := was[name]
		after, has := now[name]
		if had && has && (c.sameValue(before, after) || c.fromUnkeptReply(name)) {
			continue
		}
		path := "$meta." + d.name(name) + ": "
		if had {
			d.veiled = !c.cameWith(name, before)
			d.add("- ", path, c.shown(before))
		}
		if has {
			d.add("+ ", path, c.shown(after))
		}
	}
	return d.lines
}

func (c *comparison) sameValue(a, b devices.Value) bool {
	switch {
	case a.Type != b.Type || a.Label != b.Label:
		return false
	case a.Type == devices.TypeJSON || a.Type == devices.TypeNumber:
		return c.bodyDiff([]byte(a.Data), []byte(b.Data), 0) == nil
	}
	return c.textDiff(a.Data, b.Data) == nil
}

// fromUnkeptReply reports whether an entry was set from a reply of which the history lacks the content, such as a query's rows.
func (c *comparison) fromUnkeptReply(name string) bool {
	for device, set := range c.result.MetaSet {
		if i := c.was.at(device); i >= 0 && c.tries[device] > 0 && c.was.visits[i].Exchange.HTTPStatus() == 0 && slices.Contains(set, name) {
			return true
		}
	}
	return false
}

// cameWith reports whether a value was in the message as received. Metadata is
// stored unmasked, so any other may be a secret that the edited file no longer has.
func (c *comparison) cameWith(name string, v devices.Value) bool {
	return bytes.Contains(c.stored.Received.Body, []byte(v.Data)) || record.DecodeMeta(c.stored.Received.Meta)[name] == v
}

func (c *comparison) shown(v devices.Value) string {
	text := c.channel.Redactor.String(v.Data)
	if v.Type == devices.TypeText || v.Type == devices.TypeBinary {
		return strconv.Quote(text)
	}
	return text
}

// labelDiff compares the key and the fields that the queue gives the message.
func (c *comparison) labelDiff() []string {
	var d diff
	if c.stored.Restricted || slices.ContainsFunc(c.result.Steps, func(s record.Step) bool { return s.Attempt == 0 && s.Restricted }) {
		d = c.newDiff() // the message is restricted before it reaches the queue
	}
	pair := func(path, was, now string) {
		was, now = c.channel.Redactor.String(was), c.channel.Redactor.String(now)
		if agree(was, now) {
			return
		}
		if was != "" {
			d.add("- ", path+": ", strconv.Quote(was))
		}
		if now != "" {
			d.add("+ ", path+": ", strconv.Quote(now))
		}
	}
	pair("$key", c.stored.Key, c.result.Key)
	for _, name := range names(c.stored.Fields, c.result.Fields) {
		pair("fields."+name, c.stored.Fields[name], c.result.Fields[name])
	}
	return d.lines
}

// usesSourcesKey reports whether a queue makes its keys from the source's.
// The stored key has replaced that, so it cannot be made again.
func usesSourcesKey(channel *config.Channel, queue string) bool {
	by := channel.Devices[place(channel, queue)].Queue.OrderBy
	return by != nil && strings.Contains(by.String(), "$key")
}

// names returns the keys of both maps, each once and in order.
func names[M ~map[string]V, V any](a, b M) []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(all)
	return slices.Compact(all)
}
