package web

import (
	"encoding/base64"
	"encoding/hex"
	"maps"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/repository"
)

type summaryJSON struct {
	ID         string            `json:"id"`
	Channel    string            `json:"channel"`
	Queue      string            `json:"queue"`
	State      repository.State  `json:"state"`
	Key        string            `json:"key"`
	TraceID    string            `json:"trace_id"`
	ParentID   string            `json:"parent_id"`
	CopyOf     string            `json:"copy_of"`
	Source     string            `json:"source"`
	SourceID   string            `json:"source_id"`
	Fields     map[string]string `json:"fields"`
	Size       int32             `json:"size"`
	Device     string            `json:"device"`
	Reason     string            `json:"reason"`
	Attempts   int32             `json:"attempts"`
	Holds      bool              `json:"holds"`
	Erased     bool              `json:"erased"`
	Restricted bool              `json:"restricted"`
	ReceivedAt time.Time         `json:"received_at"`
	TriedAt    time.Time         `json:"tried_at,omitzero"`
	DueAt      time.Time         `json:"due_at,omitzero"`
}

func summaryToJSON(m repository.Summary) summaryJSON {
	fields := map[string]string{}
	maps.Copy(fields, m.Fields)
	return summaryJSON{
		ID: formatID(m.ID), Channel: m.Channel, Queue: m.Queue, State: m.State, Key: m.Key, TraceID: formatTrace(m.TraceID),
		ParentID: formatID(m.Parent), CopyOf: formatID(m.CopyOf()), Source: m.Source, SourceID: m.SourceID, Fields: fields, Size: m.Size,
		Device: deviceName(m.Device), Reason: m.Reason, Attempts: m.Attempts, Holds: m.Holds, Erased: m.Erased, Restricted: m.Restricted,
		ReceivedAt: m.ReceivedAt.UTC(), TriedAt: m.TriedAt.UTC(), DueAt: m.DueAt.UTC(),
	}
}

func formatTrace(id [16]byte) string { return hex.EncodeToString(id[:]) }

// deviceName returns the device at a resume point, or nothing if that is no device.
func deviceName(point string) string {
	if point == repository.FromTop {
		return ""
	}
	return point
}

type messageJSON struct {
	summaryJSON
	WaitingReason string               `json:"waiting_reason"`
	Failing       *partnerFailureJSON  `json:"failing,omitempty"`
	LoadedVersion string               `json:"loaded_version"`
	QueueGone     bool                 `json:"queue_gone"`
	DeviceGone    bool                 `json:"device_gone"`
	Metadata      map[string]valueJSON `json:"metadata"`
	Final         finalJSON            `json:"final"`
	History       []stepJSON           `json:"history"`
	Copies        []string             `json:"copies"`
}

type traceJSON struct {
	ID       string        `json:"id"`
	Where    string        `json:"where"`
	Messages []messageJSON `json:"messages"`
	LeftOut  []leftOutJSON `json:"left_out"`
	More     bool          `json:"more"`
}

type leftOutJSON struct {
	Channel string           `json:"channel"`
	Queue   string           `json:"queue"`
	State   repository.State `json:"state"`
	Count   int64            `json:"count"`
}

func traceToJSON(t *engine.Trace) traceJSON {
	left := each(t.Left, func(l engine.LeftOut) leftOutJSON { return leftOutJSON(l) })
	return traceJSON{formatTrace(t.ID), t.Where, each(t.Messages, messageToJSON), left, t.More}
}

// finalJSON is the message as it left, or as it will resume.
type finalJSON struct {
	Changed    bool                 `json:"changed"`
	Size       int32                `json:"size"`
	Cut        bool                 `json:"cut"`
	Restricted bool                 `json:"restricted"`
	Metadata   map[string]valueJSON `json:"metadata"`
}

func messageToJSON(m *engine.Message) messageJSON {
	history := each(m.History, stepToJSON)
	for i := range history {
		history[i].Body = m.Reached[i]
	}
	var failing *partnerFailureJSON
	if m.Failing != nil {
		failing = new(partnerFailureToJSON(*m.Failing))
	}
	return messageJSON{
		summaryJSON: summaryToJSON(m.Summary), WaitingReason: m.WaitingReason, Failing: failing, Metadata: metadataToJSON(m.Meta),
		LoadedVersion: m.LoadedVersion, QueueGone: m.QueueGone, DeviceGone: m.DeviceGone,
		Final: finalJSON{m.Changed, m.FinalSize, m.Cut, m.FinalRestricted, metadataToJSON(m.FinalMeta)}, History: history,
		Copies: each(m.Copies, func(c repository.Summary) string { return formatID(c.ID) }),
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
		out[name] = valueJSON{v.Type, v.Label, v.Data}
	}
	return out
}

type stepJSON struct {
	Attempt    int32          `json:"attempt"`
	Device     string         `json:"device"`
	Outcome    string         `json:"outcome"`
	Reason     string         `json:"reason"`
	At         time.Time      `json:"at,omitzero"`
	DurationMS float64        `json:"duration_ms"`
	Until      time.Time      `json:"until,omitzero"`
	Node       string         `json:"node,omitempty"`
	Version    string         `json:"channel_version,omitempty"`
	To         string         `json:"to,omitempty"`
	By         string         `json:"by,omitempty"`
	Log        []lineJSON     `json:"log"`
	Exchange   *exchangeJSON  `json:"exchange,omitempty"`
	Body       engine.Version `json:"body,omitempty"`
	Repeats    int            `json:"repeats,omitempty"`
	Since      time.Time      `json:"since,omitzero"`
	Restricted bool           `json:"restricted,omitempty"`
	Erased     bool           `json:"erased,omitempty"`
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
	// These are kept for replay.
	ReplyHeaders map[string]string `json:"-"`
	BodyDigest   string            `json:"-"`
}

func stepToJSON(s record.Step) stepJSON {
	return stepJSON{
		Attempt: s.Attempt, Device: s.Device, Outcome: s.Outcome, Reason: s.Reason,
		At: s.At.Time().UTC(), DurationMS: float64(s.Took) / 1000, Until: s.Until.Time().UTC(), Node: s.Node, Version: s.Version, By: s.By, To: s.To,
		Log: each(s.Log, func(l record.Line) lineJSON { return lineJSON(l) }), Exchange: (*exchangeJSON)(s.Exchange),
		Repeats: s.Repeats, Since: s.Since.Time().UTC(), Restricted: s.Restricted, Erased: s.Erased,
	}
}
