package engine

import (
	"slices"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/repository"
)

// queueReview is what the channel files say of a queue's old messages.
type queueReview struct {
	channel string
	// noneAhead says that no device stands ahead of the queue.
	noneAhead bool
	// receives says that a device which may write a secret leads to the queue, and writes that its stage has one.
	receives, writes bool
	// quotes says that the queue or a device of its stage may put a secret into a reason, a log line or a request.
	quotes bool
}

// suspect reports whether the queue's messages may hold a secret in any encoding.
func (p queueReview) suspect() bool { return p.receives || p.writes }

func planReview(l *loadout) map[repository.QueueID]queueReview {
	byAddress, stages := map[string]*queue.Queue{}, map[string]queueReview{}
	for _, c := range l.channels {
		for _, q := range c.queues {
			s := q.queue.Stage
			p := queueReview{channel: c.Name, noneAhead: s.Ahead == 0, quotes: s.QueueUsesSecret}
			for _, d := range s.Devices {
				place := slices.IndexFunc(c.Devices, func(link config.Device) bool { return link.Name == d.Name })
				p.writes = p.writes || mayWriteSecret(c.Devices[place], c.Redactor != nil)
				p.quotes = p.quotes || c.Devices[place].RestrictsSteps()
			}
			address := q.queue.Address()
			byAddress[address], stages[address] = q.queue, p
		}
	}
	plan := map[repository.QueueID]queueReview{}
	for address, p := range stages {
		leadsHere := func(next string) bool { return reaches(byAddress, next, address, map[string]bool{}) }
		for from, earlier := range stages {
			p.receives = p.receives || earlier.writes && slices.ContainsFunc(byAddress[from].Stage.Targets(), leadsHere)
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
