package remote

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/network/httpcall"
	"github.com/sluice-engine/sluice/internal/network/remotewire"
)

// Rehearse implements [devices.Rehearser]. Each [devices.Sending] is one
// message, as the other Sluice would read it.
func (c Config) Rehearse(_ devices.Env, outside devices.Outside) (any, error) {
	client, err := newClient(c, httpcall.StandIn(func(ctx context.Context, request devices.Sending) devices.StandIn {
		messages, err := remotewire.Decode(request.Body)
		if err != nil {
			return devices.StandIn{Refusal: err.Error()}
		}
		var answer remotewire.Answer
		for _, m := range messages {
			reply := outside(ctx, devices.Sending{Target: request.Target, Headers: headersOf(m), Body: m.Body()})
			switch {
			case reply.Outage != "" || reply.Status >= http.StatusMultipleChoices:
				return reply
			case reply.Refusal != "":
				answer.Results = append(answer.Results, remotewire.Result{Status: remotewire.Refused, Reason: reply.Refusal})
			default:
				answer.Results = append(answer.Results, remotewire.Result{Status: remotewire.Stored, ID: "1"})
			}
		}
		body, _ := json.Marshal(answer) // strings always encode
		return devices.StandIn{Body: body}
	}))
	return sender{client}, err
}

func headersOf(m *devices.Message) map[string]string {
	headers := make(map[string]string, len(m.Meta)+1)
	for name, value := range m.Meta {
		headers[name] = value.Data
	}
	if m.Key != "" {
		headers["$key"] = m.Key
	}
	return headers
}
