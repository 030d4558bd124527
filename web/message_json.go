package web

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"maps"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/route"
)

func summaryToJSON(m record.Summary) apitype.Summary {
	fields := map[string]string{}
	maps.Copy(fields, m.Fields)
	return apitype.Summary{
		ID: formatID(m.ID), Channel: m.Channel, Queue: m.Queue, State: m.State, Key: m.Key, TraceID: formatTrace(m.TraceID),
		ParentID: formatID(m.Parent), CopyOf: formatID(m.CopyOf()), Source: string(m.Sender), SourceID: m.SourceID, Fields: fields, Size: m.Size,
		ReplacedBy: formatID(m.ReplacedBy), MovedTo: m.MovedTo,
		Device: deviceName(m.Device), Reason: m.Reason, Attempts: m.Attempts, Holds: m.HoldsKey, Erased: m.Erased, Restricted: m.Restricted,
		ReceivedAt: m.ReceivedAt.UTC(), TriedAt: m.TriedAt.UTC(), DueAt: m.DueAt.UTC(),
	}
}

func formatTrace(id [16]byte) string { return hex.EncodeToString(id[:]) }

// deviceName returns the device at a resume point, or "" for the top of the stage.
func deviceName(point string) string {
	if point == record.FromFirstDevice {
		return ""
	}
	return point
}

type messageJSON struct {
	apitype.Summary
	WaitingReason string                  `json:"waiting_reason"`
	Failing       *apitype.PartnerFailure `json:"failing,omitempty"`
	LoadedVersion string                  `json:"loaded_version"`
	QueueGone     bool                    `json:"queue_gone"`
	DeviceGone    bool                    `json:"device_gone"`
	Metadata      map[string]valueJSON    `json:"metadata"`
	Final         finalJSON               `json:"final"`
	History       []stepJSON              `json:"history"`
	Copies        []string                `json:"copies"`
}

type traceJSON struct {
	ID       string        `json:"id"`
	Where    string        `json:"where"`
	Messages []messageJSON `json:"messages"`
	LeftOut  []leftOutJSON `json:"left_out"`
	More     bool          `json:"more"`
	Splits   []splitJSON   `json:"splits"`
}

type leftOutJSON struct {
	Channel string       `json:"channel"`
	Queue   string       `json:"queue"`
	State   record.State `json:"state"`
	Count   int64        `json:"count"`
}

func traceToJSON(t *inspect.Trace) traceJSON {
	left := route.Map(t.Left, func(l inspect.LeftOut) leftOutJSON { return leftOutJSON(l) })
	return traceJSON{
		ID: formatTrace(t.ID), Where: t.Where, Messages: route.Map(t.Messages, messageToJSON),
		LeftOut: left, More: t.More, Splits: route.Map(t.Splits, splitToJSON),
	}
}

// finalJSON is the message as it left, or as it will resume.
type finalJSON struct {
	Changed    bool                 `json:"changed"`
	Size       int32                `json:"size"`
	Cut        bool                 `json:"cut"`
	Restricted bool                 `json:"restricted"`
	Metadata   map[string]valueJSON `json:"metadata"`
}

func messageToJSON(m *inspect.Message) messageJSON {
	history := route.Map(m.History, stepToJSON)
	for i := range history {
		history[i].Body = m.Sent[i].Version
		history[i].BodySize = m.Sent[i].Size
		history[i].BodyCut = m.Sent[i].Cut
	}
	var failing *apitype.PartnerFailure
	if m.Failing != nil {
		failing = new(partnerFailureToJSON(*m.Failing))
	}
	return messageJSON{
		Summary:       summaryToJSON(m.Summary),
		WaitingReason: m.WaitingReason,
		Failing:       failing,
		Metadata:      metadataToJSON(m.Meta),
		LoadedVersion: m.LoadedVersion,
		QueueGone:     m.QueueOrphaned,
		DeviceGone:    m.DeviceRemoved,
		Final: finalJSON{
			Changed:    m.Changed,
			Size:       m.FinalSize,
			Cut:        m.Cut,
			Restricted: m.FinalRestricted,
			Metadata:   metadataToJSON(m.FinalMeta),
		},
		History: history,
		Copies:  route.Map(m.Copies, func(c record.Summary) string { return formatID(c.ID) }),
	}
}

// A valueJSON's value is a string whatever its type, so that no reader rounds a number.
type valueJSON struct {
	Type  devices.Type `json:"type"`
	Label string       `json:"label,omitempty"`
	Value string       `json:"value"`
}

func metadataToJSON(meta devices.Metadata) map[string]valueJSON {
	out := make(map[string]valueJSON, len(meta))
	for name, v := range meta {
		if v.Type == devices.TypeBinary {
			v.Data = base64.StdEncoding.EncodeToString([]byte(v.Data))
		}
		out[name] = valueJSON{Type: v.Type, Label: v.Label, Value: v.Data}
	}
	return out
}

type stepJSON struct {
	Attempt    int32               `json:"attempt"`
	Device     string              `json:"device"`
	Outcome    string              `json:"outcome"`
	Reason     string              `json:"reason"`
	At         time.Time           `json:"at,omitzero"`
	DurationMS float64             `json:"duration_ms"`
	Until      time.Time           `json:"until,omitzero"`
	Node       string              `json:"node,omitempty"`
	Version    string              `json:"channel_version,omitempty"`
	To         string              `json:"to,omitempty"`
	By         string              `json:"by,omitempty"`
	Log        []lineJSON          `json:"log"`
	Exchange   *exchangeJSON       `json:"exchange,omitempty"`
	Body       inspect.BodyVersion `json:"body,omitempty"`
	BodySize   int32               `json:"body_size,omitempty"`
	BodyCut    bool                `json:"body_cut,omitempty"`
	BodyField  string              `json:"body_field,omitempty"`
	Fields     map[string]string   `json:"fields,omitempty"`
	Repeats    int                 `json:"repeats,omitempty"`
	Since      time.Time           `json:"since,omitzero"`
	Doubtful   bool                `json:"doubtful,omitempty"`
	Restricted bool                `json:"restricted,omitempty"`
	Erased     bool                `json:"erased,omitempty"`
}

type lineJSON struct {
	Level string `json:"level"`
	Text  string `json:"text"`
}

type exchangeJSON struct {
	Request string `json:"request"`
	Status  string `json:"status"`
	Reply   string `json:"reply"`
	Cut     bool   `json:"cut"`
}

func exchangeToJSON(x *record.Exchange) *exchangeJSON {
	if x == nil {
		return nil
	}
	return &exchangeJSON{Request: x.Request, Status: x.Status, Reply: x.Reply, Cut: x.Cut}
}

func stepToJSON(s record.Step) stepJSON {
	request := cmp.Or(s.Request, new(record.Request))
	return stepJSON{
		Attempt:    s.Attempt,
		Device:     s.Device,
		Outcome:    s.Outcome,
		Doubtful:   s.Doubtful,
		Reason:     s.Reason,
		At:         s.At.Time().UTC(),
		DurationMS: float64(s.Took) / 1000,
		Until:      s.Until.Time().UTC(),
		Node:       s.Node,
		Version:    s.Version,
		By:         s.By,
		To:         s.To,
		Log:        route.Map(s.Log, func(l record.Line) lineJSON { return lineJSON(l) }),
		Exchange:   exchangeToJSON(s.Exchange),
		BodyField:  request.BodyField,
		Fields:     request.Fields,
		Repeats:    s.Repeats,
		Since:      s.Since.Time().UTC(),
		Restricted: s.Restricted,
		Erased:     s.Erased,
	}
}

// formatID returns an id as text. It returns "" for 0, which is not a valid id.
func formatID(id int64) string {
	if id == 0 {
		return ""
	}
	return strconv.FormatInt(id, 10)
}
