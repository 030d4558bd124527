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
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
	"github.com/sluice-engine/sluice/internal/record"
)

// metaDiff compares the metadata with which the message leaves its stage.
func (c *comparison) metaDiff() []string {
	was := record.DecodeMeta(cmp.Or(c.stored.FinalMeta, c.stored.Meta))
	now := c.result.Message.Meta
	d := c.newDiff()
	for _, name := range names(was, now) {
		before, had := was[name]
		after, has := now[name]
		if had && has && (c.sameValue(before, after) || c.fromUnkeptReply(name)) {
			continue
		}
		label := "$meta." + d.name(name) + ": "
		if had {
			d.hideRecorded = name != devices.CharsetEntry && !c.wasReceived(name, before)
			d.add("- ", label, c.shown(before))
		}
		if has {
			d.add("+ ", label, c.shown(after))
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

// fromUnkeptReply reports whether an entry was set from a reply whose content is not in the history, such as a query's rows.
func (c *comparison) fromUnkeptReply(name string) bool {
	for device, set := range c.result.MetaSet {
		i := c.was.indexOf(device)
		if i < 0 || c.calls[device] == 0 {
			continue
		}
		if c.was.visits[i].Exchange.ReplyStatus() == 0 && slices.Contains(set, name) {
			return true
		}
	}
	return false
}

// wasReceived reports whether a value was in the message as received. Metadata is
// stored unmasked, so any other may be a secret that the edited file no longer has.
func (c *comparison) wasReceived(name string, v devices.Value) bool {
	return bytes.Contains(c.stored.Body, []byte(v.Data)) || record.DecodeMeta(c.stored.Meta)[name] == v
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
	pair := func(label, was, now string) {
		was = c.channel.Redactor.String(was)
		now = c.channel.Redactor.String(now)
		if jsonvalue.TextsMatch(was, now) {
			return
		}
		if was != "" {
			d.add("- ", label+": ", strconv.Quote(was))
		}
		if now != "" {
			d.add("+ ", label+": ", strconv.Quote(now))
		}
	}
	pair("$key", c.stored.Key, c.result.Key)
	for _, name := range names(c.stored.Fields, c.result.Fields) {
		pair("fields."+name, c.stored.Fields[name], c.result.Fields[name])
	}
	return d.lines
}

// usesSourcesKey reports whether a queue makes its keys from the source's key.
// The source's key is not stored, so such a key cannot be computed again.
func usesSourcesKey(channel *config.Channel, queue string) bool {
	by := channel.Devices[deviceIndex(channel, queue)].Queue.OrderBy
	return by != nil && strings.Contains(by.String(), "$key")
}

// names returns the keys of both maps, sorted and without duplicates.
func names[M ~map[string]V, V any](a, b M) []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(all)
	return slices.Compact(all)
}
