import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { listen } from "../../../fixtures/listen.ts";
import { Cluster } from "../../../ladder/remote/cluster.ts";
import { FrameSplitter } from "../../../ladder/remote/frames.ts";
import { quote } from "../../../ladder/remote/shell.ts";
import { ToolsFolders } from "../../../ladder/run/tools-folder.ts";
import { atEnd, isAlive, saved, scratch, start, startLadder, until } from "../../support/cli.ts";
import { needs, which } from "../../support/needs.ts";
import { loopbackSshd, makeKey } from "../../support/sshd.ts";

const command = (script, more = {}) => ({ name: "test", script, seconds: 20, leavesNothing: true, ...more });

/** A command that ignores TERM and has a child, and a way to learn the child's id. */
function stubborn(more) {
  const file = join(scratch(), "pid");
  const pid = async () => {
    await until(() => existsSync(file) && readFileSync(file, "utf8"));
    return Number(readFileSync(file, "utf8"));
  };
  return { pid, command: command(`(trap '' TERM HUP; exec sleep 300) & echo $! >${file}; echo partial; wait`, more) };
}

describe("over a real sshd", needs("sshd", "ssh"), () => {
  let sshd;
  beforeAll(async () => {
    sshd = await loopbackSshd();
  });

  function cluster({
    transport = "ssh",
    nodes = [{ name: "n", address: "127.0.0.1" }],
    connect = "20s",
    reconnect = "0.1s",
    ...ssh
  } = {}) {
    const settings = {
      port: sshd.port,
      identityFile: sshd.key.path,
      knownHosts: sshd.knownHosts,
      config: "none",
      hostKeys: "strict",
      handshakes: 32,
      ...ssh,
    };
    const made = new Cluster({ transport, nodes, ssh: settings, env: {}, deadlines: { connect, reconnect } });
    atEnd(() => made.close());
    return made;
  }

  /** A relay to the sshd that the test can cut, with a known_hosts file for both. */
  async function relay() {
    const state = { down: false, knocks: 0 };
    const listener = await listen((socket) => {
      state.knocks++;
      if (state.down) return socket.destroy();
      const onward = connect(sshd.port, "127.0.0.1").on("error", () => socket.destroy());
      socket
        .on("close", () => onward.destroy())
        .pipe(onward)
        .pipe(socket);
    });
    atEnd(listener.close);
    return { ...listener, state, knownHosts: saved("known_hosts", `[127.0.0.1]:* ${sshd.hostKey.public}\n`) };
  }

  describe.each(["ssh", "openssh", "local"])("the %s transport", (transport) => {
    test("frames each command's streams and exit code, untrimmed", async () => {
      const scripts = [
        "printf '  a\\n\\n'; printf e >&2; exit 255",
        "kill -KILL $$",
        "no-such-program",
        "cat; printf 'no newline'",
      ];
      const results = await cluster({ transport }).run(
        "n",
        scripts.map((script) => command(script)),
      );
      expect(results).toMatchObject([
        { stdout: "  a\n\n", stderr: "e", exitCode: 255, ending: "exit" },
        { exitCode: 137, ending: "exit" },
        { exitCode: 127, stderr: expect.stringContaining("not found") },
        { stdout: "no newline", exitCode: 0 },
      ]);
    });

    test("one shell serves batch after batch, and none inherits another's variables or stray output", async () => {
      const made = cluster({ transport });
      const shell = 'cut -d" " -f4 /proc/$PPID/stat';
      const [first] = await made.run("n", [command(shell)], { env: { MINE: "first" } });
      const stray = "setsid sh -c 'sleep 0.5; while echo stray; do sleep 0.05; done' & sleep 0.1";
      const second = await made.run("n", [command(`${shell}; printf %s "$MINE"`), command(stray)]);
      expect(second[0].stdout).toBe(first.stdout);
      await until(() => !isAlive(Number(first.stdout)), 10);
      expect(await made.run("n", [command("sleep 0.2; echo clean")])).toMatchObject([{ stdout: "clean\n" }]);
    });

    test("what a command may have left running cannot write into the next batch", async () => {
      const made = cluster({ transport });
      const stray = "setsid sh -c 'sleep 0.4; echo stray; echo stray >&2' & sleep 0.1";
      await made.run("n", [command(stray, { leavesNothing: false })]);
      expect(await made.run("n", [command("sleep 0.6; echo clean")])).toMatchObject([
        { stdout: "clean\n", stderr: "" },
      ]);
    });

    test("decodes characters that span chunks", async () => {
      const [{ stdout }] = await cluster({ transport }).run("n", [command("yes 'é東😀' | head -n 200000")]);
      expect(stdout === "é東😀\n".repeat(200_000)).toBe(true);
    });

    test("keeps any text as text", async () => {
      const texts = [
        "$(id)",
        "`id`",
        "a'b\"c",
        "\\",
        "; exit",
        "",
        "-n",
        "*",
        "~",
        "a\nb",
        ...fc.sample(fc.string({ unit: "grapheme" }), { seed: 1, numRuns: 30 }),
      ];
      const results = await cluster({ transport }).run(
        "n",
        texts.map((text) => command(`printf %s ${quote(text)} "$MINE"`)),
        { env: { MINE: "$HOME'" } },
      );
      expect(results.map(({ stdout }) => stdout)).toEqual(texts.map((text) => `${text}$HOME'`));
    });

    test("ends a command at its deadline, with its children, and starts no other that needs the GPU", async () => {
      const hung = stubborn({ seconds: 1, gpu: true });
      const results = await cluster({ transport }).run("n", [
        hung.command,
        command("echo gpu", { gpu: true }),
        command("echo log"),
      ]);
      expect(results.map(({ ending, stdout }) => [ending, stdout])).toEqual([
        ["deadline", "partial\n"],
        ["not-started", ""],
        ["exit", "log\n"],
      ]);
      const pid = await hung.pid();
      await until(() => !isAlive(pid), 10);
    });

    test("carries more than a window of output on both streams", async () => {
      const both = command("head -c 3000000 /dev/zero >&2 & head -c 4000000 /dev/zero; wait");
      const [{ stdout, stderr }] = await cluster({ transport }).run("n", [both]);
      expect([stdout.length, stderr.length]).toEqual([4e6, 3e6]);
    });

    test("cuts off a gigabyte of output, and the connection serves on", async () => {
      const made = cluster({ transport });
      const [flood, next] = await made.run("n", [command("head -c 1000000000 /dev/zero"), command("echo next")]);
      expect([flood.ending, flood.stdout.length <= 8e6, next.ending]).toEqual(["too-much-output", true, "not-started"]);
      expect(await made.run("n", [command("echo again")])).toMatchObject([{ stdout: "again\n" }]);
    });

    test("stops the command when it is interrupted", async () => {
      const [hung, interrupt] = [stubborn(), new AbortController()];
      const running = cluster({ transport }).run("n", [hung.command], { signal: interrupt.signal });
      const pid = await hung.pid();
      interrupt.abort();
      expect(await running).toMatchObject([{ ending: "interrupted", exitCode: null }]);
      await until(() => !isAlive(pid), 10);
    });

    test("ends what an abandoned command started outside its process group", async () => {
      const [file, interrupt] = [join(scratch(), "pid"), new AbortController()];
      const stray = command(`setsid sleep 300 >/dev/null 2>&1 & echo $! >${file}; wait`, {
        ifAbandoned: `kill $(cat ${file})`,
      });
      const running = cluster({ transport }).run("n", [stray], { signal: interrupt.signal });
      await until(() => existsSync(file) && readFileSync(file, "utf8"));
      interrupt.abort();
      await running;
      await until(() => !isAlive(Number(readFileSync(file, "utf8"))), 10);
    });
  });

  test("where sh is bash and TMOUT is set, a long command is left alone and the shell serves on", async () => {
    const folder = scratch();
    symlinkSync("/bin/bash", join(folder, "sh"));
    const own = await loopbackSshd([], ["TMOUT=1", `PATH=${folder}:/usr/bin:/bin`]);
    const made = cluster({ port: own.port, identityFile: own.key.path, knownHosts: own.knownHosts });
    for (const script of ["sleep 1.5", ":"])
      expect(await made.run("n", [command(`${script}; printf %.4s "\${BASH_VERSION:+bash}"`)])).toMatchObject([
        { stdout: "bash", ending: "exit" },
      ]);
  });

  test("an interrupt stops a command that is only just starting, and cannot hear TERM yet", async () => {
    const folder = scratch();
    const late = `#!/bin/sh\ntrap : TERM; : >${folder}/forked; sleep 0.5; exec ${which("timeout")} "$@"`;
    writeFileSync(join(folder, "timeout"), late, { mode: 0o755 });
    const interrupt = new AbortController();
    const options = { signal: interrupt.signal, env: { PATH: `${folder}:/usr/bin:/bin` } };
    const running = cluster().run("n", [command(`sleep 3; : >${folder}/ran`)], options);
    await until(() => existsSync(join(folder, "forked")));
    interrupt.abort();
    expect([(await running)[0].ending, existsSync(join(folder, "ran"))]).toEqual(["interrupted", false]);
  });

  test.concurrent.each(["ssh", "openssh"])("with %s, an sshd that opens no session is named", async (transport) => {
    const own = await loopbackSshd(["MaxSessions 0"]);
    const made = cluster({ transport, port: own.port, identityFile: own.key.path, knownHosts: own.knownHosts });
    await expect(made.run("n", [command(":")])).rejects.toMatchObject({
      advice: expect.stringContaining("MaxSessions"),
    });
  });

  test("a guard that prints or fails keeps later commands from starting", async () => {
    for (const [script, ending] of [
      ["echo busy", "not-started"],
      ["exit 9", "not-started"],
      [":", "exit"],
    ]) {
      expect((await cluster().run("n", [command(script, { guard: true }), command(":")]))[1].ending).toBe(ending);
    }
  });

  test("the controller keeps the deadline when the node does not", async () => {
    const file = join(scratch(), "pid");
    const [result] = await cluster().run("n", [
      command(`echo $PPID >${file}; kill -STOP $PPID; sleep 60`, { seconds: 1 }),
    ]);
    process.kill(-Number(readFileSync(file, "utf8")), "SIGKILL");
    expect(result).toMatchObject({ ending: "deadline", exitCode: null });
  });

  describe.each(["ssh", "openssh"])("%s", (transport) => {
    test.each(["directly", "through a bastion"])(
      "a reset %s loses the command, ends it on the node, and is not retried",
      async (way) => {
        const { port, reset, knownHosts } = await relay();
        const made = cluster({
          transport,
          knownHosts,
          ...(way === "directly" ? { port } : { jump: `127.0.0.1:${port}` }),
        });
        const hung = stubborn();
        const running = made.run("n", [hung.command]);
        const pid = await hung.pid();
        reset();
        expect(await running).toMatchObject([{ ending: "connection-lost", exitCode: null }]);
        await until(() => !isAlive(pid), 15);
        expect(await hung.pid()).toBe(pid);
        expect(await made.run("n", [command("echo back")])).toMatchObject([{ stdout: "back\n" }]);
      },
    );

    test("one host runs more commands at once than sshd allows on a connection", async () => {
      const [made, folder] = [cluster({ transport }), scratch()];
      const meet = command(`touch ${folder}/$$; until [ $(ls ${folder} | wc -l) = 25 ]; do sleep 0.3; done`);
      const results = await Promise.all(Array.from({ length: 25 }, () => made.run("n", [meet])));
      expect(results.flat().map(({ exitCode }) => exitCode)).toEqual(Array(25).fill(0));
    });

    test("a bastion that stays down is waited for, and tried again after that too", async () => {
      const door = await relay();
      const made = cluster({ transport, knownHosts: door.knownHosts, jump: `127.0.0.1:${door.port}`, reconnect: "7s" });
      const connection = await made.connect("n");
      door.state.down = true;
      door.reset();
      await until(() => !connection.alive());
      await expect(made.connect("n")).rejects.toThrow(/^bastion .*unreachable/);
      expect(door.state.knocks).toBeGreaterThan(6);
      door.state.down = false;
      expect(await made.run("n", [command("echo back")])).toMatchObject([{ stdout: "back\n" }]);
    });

    test("two jumps work with the inventory's key and known hosts", async () => {
      const [first, second] = [await relay(), await relay()];
      const jump = [first, second].map(({ port }) => `127.0.0.1:${port}`).join();
      const made = cluster({ transport, knownHosts: first.knownHosts, jump });
      expect(await made.run("n", [command("echo ok")])).toMatchObject([{ stdout: "ok\n" }]);
      expect([first.state.knocks, second.state.knocks]).toEqual([1, 1]);
    });

    test("accept-new makes the file's folder, and refuses a key that it cannot keep", async () => {
      const knownHosts = join(scratch(), "new/known_hosts");
      await cluster({ transport, hostKeys: "accept-new", knownHosts }).connect("n");
      expect(readFileSync(knownHosts, "utf8")).toContain(sshd.hostKey.public.split(" ")[1]);
      const config = saved("config", "UserKnownHostsFile /dev/null\n");
      await expect(
        cluster({ transport, hostKeys: "accept-new", knownHosts: undefined, config }).connect("n"),
      ).rejects.toThrow("cannot be recorded in /dev/null");
    });

    test("an agent that is full of other keys, turned off or gone does not stand in the way", async () => {
      const socket = join(scratch(), "agent");
      const agent = start(["ssh-agent", "-D", "-a", socket]);
      atEnd(() => agent.child.kill());
      await until(() => agent.output.stdout);
      const others = Array.from({ length: 7 }, () => makeKey(join(scratch(), "id")).path);
      execFileSync("ssh-add", ["-q", ...others], { env: { ...process.env, SSH_AUTH_SOCK: socket } });
      const logIn = (...lines) => {
        const config = saved("config", [...lines, `IdentityFile ${sshd.key.path}`].join("\n"));
        return cluster({ transport, identityFile: undefined, config }).connect("n");
      };
      await logIn(`IdentityAgent ${socket}`, "IdentitiesOnly yes");
      await logIn("IdentityAgent none");
      await logIn(`IdentityAgent ${socket}.gone`);
      await expect(logIn(`IdentityAgent ${socket}`)).rejects.toThrow(/^login refused/);
    });

    test("a bastion that forwards nothing, and a login that runs nothing, are named", async () => {
      const shut = await loopbackSshd(["AllowTcpForwarding no", "ForceCommand echo account expired"]);
      const access = { transport, identityFile: shut.key.path, knownHosts: shut.knownHosts };
      await expect(cluster({ ...access, jump: `127.0.0.1:${shut.port}` }).connect("n")).rejects.toThrow(
        "the bastion does not forward",
      );
      await expect(cluster({ ...access, port: shut.port }).run("n", [command(":")])).rejects.toThrow(
        "the login ended before any command answered: account expired",
      );
    });

    test("where sshd allows one session, the kept shell makes way for a copy, an agent and another shell", async () => {
      const own = await loopbackSshd(["MaxSessions 1"]);
      const made = cluster({ transport, port: own.port, identityFile: own.key.path, knownHosts: own.knownHosts });
      const folders = new ToolsFolders({
        specs: {},
        workFolder: scratch(),
        deadlines: { query: "20s", benchmark: "20s" },
      });
      const copy = await folders.stage(made, "n", dirname(saved("tool", "copied")));
      const read = async (script, leavesNothing, forwardAgent) =>
        (await made.run("n", [command(script, { leavesNothing })], { forwardAgent }))[0].stdout;
      expect(await read(`cat ${copy}/tool`, true, transport === "openssh")).toBe("copied");
      for (let round = 0; round < 20; round++) expect(await read("printf ok", false)).toBe("ok");
      await read("setsid sleep 10 & sleep 0.1", false);
      expect(await read("printf ok", false)).toBe("ok");
    });

    test("unknown, changed, refused and unreachable are four messages", async () => {
      const stranger = makeKey(join(scratch(), "id"));
      const closed = await listen(() => {});
      closed.close();
      const cases = [
        [{ knownHosts: saved("empty", "") }, "host key unknown"],
        [{ knownHosts: saved("other", `[127.0.0.1]:${sshd.port} ${stranger.public}\n`) }, "host key changed"],
        [{ identityFile: stranger.path }, "login refused"],
        [{ port: closed.port }, "unreachable"],
      ];
      await Promise.all(
        cases.map(([ssh, message]) =>
          expect(cluster({ transport, ...ssh }).connect("n")).rejects.toThrow(new RegExp(`^${message}`)),
        ),
      );
    });

    test("64 nodes behind one bastion, all at sshd's default limits, with none taken for dead", async () => {
      const bastion = await loopbackSshd();
      writeFileSync(`${bastion.key.path}.pub`, sshd.key.public);
      const knownHosts = saved(
        "known_hosts",
        [sshd, bastion].map((one) => readFileSync(one.knownHosts, "utf8")).join(""),
      );
      const nodes = Array.from({ length: 64 }, (_, index) => ({ name: `n${index}`, address: "127.0.0.1" }));
      const made = cluster({ transport, nodes, knownHosts, jump: `127.0.0.1:${bastion.port}` });
      const results = await Promise.all(nodes.map(({ name }) => made.run(name, [command("echo ok")])));
      expect([results.flat().filter(({ stdout }) => stdout === "ok\n").length, bastion.logins()]).toEqual([64, 1]);
    });
  });

  test("logins that sshd sheds under a burst are tried again, and each node has one connection", async () => {
    const before = sshd.logins();
    const nodes = Array.from({ length: 48 }, (_, index) => ({ name: `n${index}`, address: "127.0.0.1" }));
    const made = cluster({ nodes });
    for (let round = 0; round < 12; round++)
      await Promise.all(nodes.slice(0, round ? 2 : 48).map(({ name }) => made.run(name, [command(":")])));
    expect(sshd.logins() - before).toBe(48);
  });

  test("a node that accepts and never answers is given up, and holds up no other", async () => {
    const silent = await listen(() => {});
    atEnd(silent.close);
    const made = cluster({
      connect: "5s",
      handshakes: 1,
      nodes: [
        { name: "mute", address: "127.0.0.1", port: silent.port },
        { name: "n", address: "127.0.0.1" },
      ],
    });
    const order = [];
    await Promise.all(
      ["mute", "n"].map((name) =>
        made.connect(name).then(
          () => order.push(name),
          ({ message }) => order.push(message),
        ),
      ),
    );
    expect(order).toEqual(["n", expect.stringContaining("accepts the connection, but no SSH login")]);
  });

  test("hashed entries count, a key of another type than the server's first too, and a revoked one does not", async () => {
    const line = (key) => `[127.0.0.1]:${sshd.port} ${key.public}\n`;
    const hashed = saved("hashed", line(sshd.hostKey));
    execFileSync("ssh-keygen", ["-H", "-f", hashed], { stdio: "ignore" });
    expect(readFileSync(hashed, "utf8")).toMatch(/^\|1\|/);
    for (const knownHosts of [hashed, saved("rsa", line(sshd.rsaHostKey).replace("\n", "\r\n"))])
      expect((await cluster({ knownHosts }).connect("n")).alive()).toBe(true);
    await expect(
      cluster({ knownHosts: saved("revoked", `${line(sshd.hostKey)}@revoked * ${sshd.hostKey.public}\n`) }).connect(
        "n",
      ),
    ).rejects.toThrow("host key changed");
  });

  test("a host that only an authority vouches for is said to need openssh", async () => {
    const knownHosts = saved("known_hosts", `@cert-authority * ${sshd.key.public}\n`);
    await expect(cluster({ knownHosts }).connect("n")).rejects.toThrow("`transport: openssh`");
  });

  test("commands on this machine inherit only what sshd would give them", async () => {
    for (const name of ["HF_TOKEN", "DATABASE_URL", "OPAL_PREFIX", "TZ"]) vi.stubEnv(name, `of-${name}`);
    const [{ stdout }] = await cluster({ transport: "local" })
      .run("n", [command("env")])
      .finally(vi.unstubAllEnvs);
    expect(stdout.match(/(?<==of-)\w+/g)).toEqual(["TZ"]);
  });

  test("after kill -9 of the controller, no login of openssh is left", async () => {
    const own = await loopbackSshd(["ForceCommand cat >/dev/null"]);
    const ssh = { port: own.port, identityFile: own.key.path, knownHosts: own.knownHosts, config: "none" };
    const inventory = { cluster: "c", profile: "hgx-h100", nodes: ["127.0.0.1"], transport: "openssh", ssh };
    const { child } = startLadder(["run", "-i", saved("i.yaml", JSON.stringify(inventory)), "--out", scratch()]);
    await until(() => own.logins() === 1);
    await sleep(500);
    child.kill("SIGKILL");
    await until(() => own.output.stderr.includes("Disconnected from user"), 20);
  });

  test("a shared login of openssh that is killed is made again", async () => {
    const record = saved("ssh", `#!/bin/sh\nprintf '%s\\n' "$@" >>"$0.words"; exec ${which("ssh")} "$@"`);
    chmodSync(record, 0o755);
    vi.stubEnv("PATH", `${dirname(record)}:${process.env.PATH}`);
    const made = cluster({ transport: "openssh" });
    vi.unstubAllEnvs();
    const first = await made.connect("n");
    const [, socket] = /^-S\n(.*)$/m.exec(readFileSync(`${record}.words`, "utf8"));
    const { stderr } = await start(["ssh", "-F", "none", "-S", socket, "-O", "check", "any"]).done;
    process.kill(Number(/pid=(\d+)/.exec(stderr)[1]), "SIGKILL");
    await until(() => !first.alive(), 10);
    expect(await made.run("n", [command("echo ok")])).toMatchObject([{ stdout: "ok\n" }]);
  });

  test("a BMC that cannot be reached past a ProxyCommand is told how", async () => {
    const closed = await listen(() => {});
    closed.close();
    const config = saved("config", "ProxyCommand bash -c 'exec 3<>/dev/tcp/%h/%p; cat <&3 & cat >&3; kill $!'");
    const { reach } = await cluster({ transport: "openssh", config }).connect("n");
    await expect(reach("127.0.0.1", closed.port)).rejects.toThrow(/connection refused.*ssh.jump/);
  });

  test("a key with a passphrase is named as the cause", async () => {
    const locked = makeKey(join(scratch(), "id"), "ed25519", "secret words");
    await expect(cluster({ identityFile: locked.path }).connect("n")).rejects.toThrow("add it to your agent");
  });

  test("a server without elliptic curves is not asked for the slow group exchange", async () => {
    const old = await loopbackSshd([
      "KexAlgorithms diffie-hellman-group-exchange-sha256,diffie-hellman-group14-sha256",
      "LogLevel DEBUG1",
    ]);
    await cluster({ port: old.port, identityFile: old.key.path, knownHosts: old.knownHosts }).connect("n");
    await until(() => old.output.stderr.includes("kex: algorithm:"));
    expect(old.output.stderr).toContain("kex: algorithm: diffie-hellman-group14-sha256");
  });
});

test("frames come out the same however the stream is chunked", () => {
  const property = fc.property(
    fc.array(fc.string({ unit: fc.constantFrom("\n", "M", "A", "R", " ", "é") }), { maxLength: 5 }),
    fc.integer({ min: 1, max: 9 }),
    (texts, size) => {
      const frames = [[]];
      const splitter = new FrameSplitter(
        "MARK",
        (bytes) => frames.at(-1).push(bytes),
        () => frames.push([]),
      );
      const stream = Buffer.from(texts.map((text) => `${text}\nMARK end 0\n`).join(""));
      for (let at = 0; at < stream.length; at += size) splitter.push(stream.subarray(at, at + size));
      expect(frames.slice(0, -1).map((chunks) => Buffer.concat(chunks).toString())).toEqual(texts);
    },
  );
  fc.assert(property, { seed: 1 });
});
