"""What a network does to a host's connections."""

from collections.abc import Iterable

from harness import Host


def drop(host: Host, condition: str, verdict: str = "drop") -> None:
    """Applies to the packets that come in."""
    host.nft(f"""table inet fault {{
        chain input {{ type filter hook input priority 0; {condition} {verdict}; }}
    }}""")


def silence(hosts: Iterable[Host], interface: str) -> None:
    for host in hosts:
        drop(host, f"iifname {interface}")


def reject(hosts: Iterable[Host], condition: str = "iifname != lo") -> None:
    """As a firewall that answers with resets, which it lets through itself."""
    for host in hosts:
        drop(host, f"{condition} tcp flags & rst == 0", "reject with tcp reset")


def cut_next_connection(host: Host, condition: str, verdict: str) -> None:
    """The next connection on eth0, whoever dials it, is cut at its first packet that matches."""
    host.nft(f"""table inet fault {{
        chain cut {{
          tcp flags == syn limit rate 1/day burst 1 packets ct mark set 1;
          ct mark 1 {condition} ct mark set 2;
          ct mark 2 tcp flags & rst == 0 {verdict};
        }}
        chain input {{ type filter hook input priority 0; iifname eth0 jump cut; }}
        chain output {{ type filter hook output priority 0; oifname eth0 jump cut; }}
    }}""")


def heal(hosts: Iterable[Host]) -> None:
    for host in hosts:
        host.nft("flush ruleset")


def reset(host: Host) -> None:
    """Resets the host's connections, at both ends."""
    host.shell("ss --kill --tcp --numeric state established >/dev/null")


def forget_idle_flows(host: Host, seconds: int) -> None:
    """The host's firewall then drops every packet of a connection that was idle for so long."""
    host.nft("""table inet firewall {
        chain input {
          type filter hook input priority 0;
          ct state established accept;
          tcp flags == syn accept;
          meta l4proto tcp counter drop;
        }
    }""")
    host.shell(f"""
        cd /proc/sys/net/netfilter
        echo {seconds} > nf_conntrack_tcp_timeout_established
        echo {seconds} > nf_conntrack_tcp_timeout_unacknowledged
        echo 0 > nf_conntrack_tcp_loose""")
