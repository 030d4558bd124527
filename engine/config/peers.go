package config

import (
	"slices"

	"github.com/sluice-engine/sluice/devices"
)

// A peer is a device that has claimed something for its channel.
type peer struct {
	channel string
	config  any
}

// noteClaimants keeps the sound devices with rules about their peers until every file has been read.
func (d *decoder) noteClaimants(links []link) {
	for _, l := range links {
		if _, ok := l.Config.(devices.PeerValidator); ok && l.sound {
			d.claimants = append(d.claimants, l)
		}
	}
}

// checkPeers reports a clash between two channels in the later one's file.
func checkPeers(files []decoded) {
	byType := map[string][]peer{}
	for _, file := range files {
		for _, l := range file.claimants {
			if name := file.channel.Name; name != "" && file.fitsPeers(l, byType[l.Type]) {
				byType[l.Type] = append(byType[l.Type], peer{name, l.Config})
			}
		}
	}
}

// fitsPeers reports the first clash only.
func (file decoded) fitsPeers(l link, peers []peer) bool {
	for _, other := range peers {
		if other.channel == file.channel.Name {
			continue
		}
		problems := l.Config.(devices.PeerValidator).ValidatePeer(other.channel, other.config)
		problems = slices.DeleteFunc(problems, func(p devices.Problem) bool { return l.spoiled.overlaps(p.Key) })
		for _, problem := range problems {
			file.report(file.locate(l.node, problem.Key), problem.Key, "%s", problem.Text)
		}
		if len(problems) > 0 {
			return false
		}
	}
	return true
}
