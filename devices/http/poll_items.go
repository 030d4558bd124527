package http

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/internal/poll"
	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/format/jsonformat"
	"github.com/sluice-engine/sluice/internal/network/httpcall"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

// itemsOf returns a page's items. An item that is not usable has a fault.
func (p *poller) itemsOf(ctx context.Context, pg page, origin devices.Origin) ([]*poll.Item, error) {
	if pg.reply.StatusCode == http.StatusNoContent {
		return nil, nil
	}
	var bodies [][]byte
	err := p.evaluate(pg, "items", p.Items, func(input *devices.Message) (err error) {
		bodies, err = p.bodiesOf(ctx, pg, input)
		return err
	})
	if err != nil {
		return nil, err
	}
	items := make([]*poll.Item, len(bodies))
	firstWithID := map[string][]byte{}
	for i, body := range bodies {
		body, isInvalid := pg.invalid.restore(body)
		item := &poll.Item{Body: body, Origin: origin, RememberFor: p.remember}
		item.Restricted = pg.reply.credential.derived.ContainsSecret(body)
		if isInvalid {
			item.Fault = "the item has bytes that are not UTF-8: set charset on the source, and read the item again"
		} else if err := p.identify(ctx, item); err != nil {
			return nil, err
		}
		first, isTaken := firstWithID[item.SourceID]
		switch {
		case item.Fault != "":
		case !isTaken:
			firstWithID[item.SourceID] = body
		case !bytes.Equal(first, body):
			item.Fault = "a different item on its page has the same id: correct the setting id, or set version"
		}
		if item.Fault != "" {
			item.SourceID = "item " + poll.Digest(body)
		}
		items[i] = item
	}
	return items, nil
}

// bodiesOf runs the setting items on a reply.
func (p *poller) bodiesOf(ctx context.Context, pg page, input *devices.Message) ([][]byte, error) {
	if keys, isPath := query.BodyPath(p.Items); isPath {
		bodies, err := exactElements(ctx, input, keys)
		if notArray, ok := errors.AsType[jsonformat.NotArrayError](err); ok {
			err = p.notArrayError(pg, notArray.Type)
		}
		return bodies, devices.Permanent(err)
	}
	array, err := query.Elements(ctx, p.Items, input)
	if err != nil {
		return nil, err
	}
	if array.Type != "array" {
		return nil, devices.Permanent(cmp.Or(formats.JSONSyntaxError(input), p.notArrayError(pg, array.Type)))
	}
	return slices.Collect(array.Bodies), nil
}

// exactElements returns the elements of the array at a path as the API wrote them, without
// white space. jq would sort their keys, and replace an escape that is half of a character.
func exactElements(ctx context.Context, m *devices.Message, keys []string) (bodies [][]byte, err error) {
	in, err := formats.NewInput(formats.Section(m.Body()), m.Charset())
	if err != nil {
		return nil, err
	}
	// An item that is too deep must fail alone, when its id is read.
	options := format.Options{Items: keys, MaxPart: devices.TB, Depth: math.MaxInt32}
	for element, err := range jsonformat.Format().Split(ctx, in, options) {
		if err != nil {
			return nil, err
		}
		var body bytes.Buffer
		if err := json.Compact(&body, element); err != nil {
			return nil, err
		}
		var text string
		if body.Bytes()[0] == '"' && json.Unmarshal(element, &text) == nil {
			body = *bytes.NewBufferString(text)
		}
		bodies = append(bodies, body.Bytes())
	}
	return bodies, nil
}

// notArrayError does not take null for an empty page, because the cursor would then pass items that a wrong path has missed.
func (p *poller) notArrayError(pg page, kind string) error {
	text := fmt.Sprintf("%s gave %s and not an array", p.Items, cmp.Or(kind, "nothing"))
	if kind == "null" {
		text += fmt.Sprintf(" (if the API leaves it out of an empty page, write %s // [])", p.Items)
	}
	return fmt.Errorf("%s; the reply is %s", text, cmp.Or(httpcall.Excerpt(p.env.Redact(string(pg.reply.redactedText()))), "empty"))
}

// identify sets an item's source id, or its fault.
func (p *poller) identify(ctx context.Context, item *poll.Item) (err error) {
	m := new(devices.Message)
	formats.SetText(m, item.Body)
	item.SourceID, item.Fault, err = idPart(ctx, m, "id", p.ID)
	if err != nil || item.Fault != "" || p.Version == nil {
		return err
	}
	var version string
	version, item.Fault, err = idPart(ctx, m, "version", p.Version)
	item.SourceID += "@" + version
	return err
}

// idPart runs one of the settings that identify an item. The fault does not have jq's error, which may quote the item.
func idPart(ctx context.Context, m *devices.Message, setting string, program devices.Expression) (text, fault string, err error) {
	value, _, err := program.Value(ctx, m)
	switch {
	case devices.IsPermanent(err):
		return "", fmt.Sprintf("the item has no %s: %s failed on it", setting, program), nil
	case err != nil:
		return "", "", fmt.Errorf("%s: %w", setting, err)
	case value.Data == "":
		return "", fmt.Sprintf("the item has no %s: %s gave null or nothing", setting, program), nil
	}
	return value.Data, "", nil
}
