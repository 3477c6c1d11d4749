"""A server on uvloop, with clients, an executor, child processes and a signal."""

import asyncio
import hashlib
import os
import signal
import zlib

import uvloop


async def serve(reader, writer):
    data = await reader.read()
    writer.write(await asyncio.to_thread(zlib.compress, data))
    writer.close()
    await writer.wait_closed()


async def ask(number):
    reader, writer = await asyncio.open_unix_connection("socket")
    writer.write(bytes([number]) * 2**19)
    writer.write_eof()
    answer = await reader.read()
    writer.close()
    return answer


async def main():
    answers, told = hashlib.sha256(), asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, told.set)
    async with await asyncio.start_unix_server(serve, "socket"):
        for turn in range(60):
            answers.update(b"".join(await asyncio.gather(*map(ask, range(16)))))
            child = await asyncio.create_subprocess_shell(f"ls /proc/self/fd; exit {turn}", stdout=-1)
            print((await child.communicate())[0].split(), child.returncode)
            os.kill(os.getpid(), signal.SIGUSR1)
            await told.wait()
            told.clear()
            await asyncio.sleep(0.05)
    print(answers.hexdigest())


uvloop.run(main(), debug=False)
