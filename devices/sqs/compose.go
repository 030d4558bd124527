package sqs

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/charset"
	"github.com/sluice-engine/sluice/internal/format/formats"
)

// defaultGroup is the FIFO group of messages that have no key.
const defaultGroup = "sluice"

// compose builds the item's outgoing message from the settings. It makes no
// call.
func (s *sender) compose(ctx context.Context, it *item) (err error) {
	m := it.message
	it.client, err = s.clientFor(ctx, m)
	if err != nil {
		return err
	}
	var group string
	if it.client.fifo {
		group = cmp.Or(m.Key, defaultGroup)
		it.dedupID, err = renderID(ctx, s.config.DedupID, m, m.IdempotencyKey)
		if err != nil {
			return fmt.Errorf("dedup_id: %w", err)
		}
	}
	it.groupID, err = renderID(ctx, s.config.GroupID, m, group)
	if err != nil {
		return fmt.Errorf("group_id: %w", err)
	}
	it.attributes, err = s.config.attributesOf(ctx, m)
	if err != nil {
		return err
	}
	it.delay = s.config.Delay
	if it.delay != nil && it.client.fifo {
		return devices.Permanent(fmt.Errorf("delay: %s is a FIFO queue, which takes no delay for each message; send to it from a device without delay", it.client.name))
	}

	body, err := contentOf(m)
	if err != nil {
		return err
	}
	it.content = body
	size := it.size() + len(body) // p has only its attributes so far
	if s.config.S3Bucket != "" && len(body) > 0 && size > int(s.config.S3Threshold) {
		s.offload(it)
	} else {
		it.body = string(body)
	}
	if err := it.check(); err != nil {
		return &fault{class: badMessage, action: actionSend, queue: it.client.name, text: err.Error()}
	}
	s.config.addTrace(it)
	if it.object == nil && it.client.refusedSize.isReachedBy(it.size()) {
		s.offloadComposed(it)
	}
	return nil
}

// contentOf returns the bytes to send. SQS carries characters, so text in another charset is converted to UTF-8.
func contentOf(m *devices.Message) ([]byte, error) {
	from, err := formats.CharsetOf(m.Body(), m.Charset())
	if err != nil || from.IsUTF8() {
		return m.Body(), nil //nolint:nilerr // bytes in an unknown charset are sent if SQS takes them
	}
	body, err := formats.Convert(m.Body(), m.Charset(), charset.Charset{})
	return body, devices.Permanent(err)
}

func (c SendConfig) attributesOf(ctx context.Context, m *devices.Message) (map[string]types.MessageAttributeValue, error) {
	attributes := map[string]types.MessageAttributeValue{}
	for _, name := range c.ForwardMeta {
		if value := m.Meta[name]; value.Data != "" {
			attributes[name] = toAttribute(value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Attributes)) {
		expression := c.Attributes[name]
		if expression == nil {
			continue
		}
		value, ok, err := expression.Value(ctx, m)
		if dataType := c.AttributeTypes[name]; err == nil && ok && dataType != "" {
			value, err = convertType(value, dataType)
		}
		if err != nil {
			return nil, fmt.Errorf("attribute %s: %w", name, err)
		}
		if ok {
			attributes[name] = toAttribute(value)
		}
	}
	return attributes, nil
}

// convertType converts v to one of SQS's data types. jq has no byte strings, so
// binary data is given as base64.
func convertType(v devices.Value, dataType string) (devices.Value, error) {
	base, label, _ := strings.Cut(dataType, ".")
	switch base {
	case "Binary":
		data, err := base64.StdEncoding.DecodeString(v.Data)
		if err != nil || v.Type != devices.TypeText {
			return v, devices.Permanent(errors.New("a Binary attribute is given as a string of base64; to send a text's bytes, add | @base64"))
		}
		v = devices.Binary(data)
	case "Number":
		v = devices.Number(v.Data)
	default:
		v = devices.Text(v.Data)
	}
	v.Label = label
	return v, nil
}

// renderID renders t, or uses fallback if t is not set. It returns the text as
// an id that SQS accepts.
func renderID(ctx context.Context, t devices.Template, m *devices.Message, fallback string) (string, error) {
	if !isSet(t) {
		return toID(fallback), nil
	}
	id, err := t.Render(ctx, m, nil)
	if err == nil && id == "" {
		err = devices.Permanent(errors.New("the template gave an empty text, and SQS needs at least one character"))
	}
	return toID(id), err
}
