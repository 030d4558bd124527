package secretscan

import (
	"slices"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/internal/record"
)

// queuePlan is what the channel files say of a queue's old messages.
type queuePlan struct {
	channel string
	// noPreQueueDevices says that no device is before the queue.
	noPreQueueDevices bool
	// receives says that a device which may write a secret leads to the queue, and writes that its stage has one.
	receives, writes bool
	// quotes says that the queue or a device of its stage may put a secret into a reason, a log line or a request.
	quotes bool
}

// suspect reports whether the queue's messages may contain a secret in any encoding.
func (p queuePlan) suspect() bool { return p.receives || p.writes }

func planScan(scope *Scope) map[record.QueueID]queuePlan {
	byAddress := map[string]*queue.Queue{}
	stages := map[string]queuePlan{}
	for _, c := range scope.Channels {
		for _, q := range c.Queues {
			s := q.Stage
			p := queuePlan{channel: c.Name, noPreQueueDevices: s.PreQueueCount == 0, quotes: s.QueueUsesSecret}
			for _, d := range s.Devices {
				position := slices.IndexFunc(c.Devices, func(link config.Device) bool { return link.Name == d.Name })
				p.writes = p.writes || mayWriteSecret(c.Devices[position], c.Redactor != nil)
				p.quotes = p.quotes || c.Devices[position].RestrictsSteps()
			}
			address := q.Address()
			byAddress[address] = q
			stages[address] = p
		}
	}
	plan := map[record.QueueID]queuePlan{}
	for address, p := range stages {
		leadsHere := func(next string) bool { return queue.Reaches(byAddress, next, address) }
		for from, earlier := range stages {
			if earlier.writes && slices.ContainsFunc(byAddress[from].Stage.Targets(), leadsHere) {
				p.receives = true
				break
			}
		}
		plan[byAddress[address].ID] = p
	}
	return plan
}

// mayWriteSecret reports whether a device could put a secret into a message, in any encoding.
func mayWriteSecret(d config.Device, channelHasSecrets bool) bool {
	if d.Restrict != nil {
		return *d.Restrict
	}
	if sender, ok := d.Config.(interface{ PassesReply() bool }); ok {
		// The reply may have repeated a secret, which a later device may have encoded.
		return sender.PassesReply() && channelHasSecrets
	}
	return d.UsesSecret && d.Branch == nil && d.Type != "filter" && d.Type != "log"
}
