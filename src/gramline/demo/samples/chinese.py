"""Generated Chinese: sentences from a small grammar, with spaces between the words.

Names and numbers are made up as they are needed, so held-out rows hold unknown words. Some words
overlap, such as 研究 生命 and 研究生, so that context has to decide the cuts.
"""

import random

import pyarrow as pa

_GRAMMAR = {
    "sentence": "clause 。|clause ， link clause 。|person say ， clause 。|person act 吗 ？",
    "clause": "person act|time person act|person 在 place act|place 的 thing manner good"
    "|time place 的 figure change percent|person 从 place 来到 place|person 是 place 的 job"
    "|person 和 person 一起 act",
    "act": "研究 subject|学习 subject|讨论 了 subject 的 问题|参观 了 place 的 thing"
    "|喜欢 good 的 thing|购买 了 number 台 machine|使用 tool 分析 数据|建设 thing",
    "person": "surname given|surname given|job|job surname given|我们|他们|她|大家",
    "place": "北京|上海|南京市|广州|武汉|成都|西安|杭州|天津|重庆|长春|青岛",
    "job": "市长|研究生|大学生|工程师|老师|医生|记者|经理|科学家|工人|学生|画家",
    "subject": "生命 科学|历史|数学|经济|生物|语言|音乐|生活 方式|天气|法律|中国 文化|人工 智能",
    "thing": "长江 大桥|大学|博物馆|图书馆|公园|医院|市场|铁路|机场|工厂|学校|生产 基地",
    "machine": "电脑|机器|电视|相机|打印机|发动机",
    "tool": "Python|Excel|SQL|电脑|模型|新 方法",
    "figure": "人口|房价|收入|产量|出口|气温|物价",
    "change": "上涨|下降|增长 了|减少 了",
    "good": "漂亮|重要|安静|有名|方便|现代|热闹",
    "manner": "很|非常|比较|十分|不 太",
    "time": "今天|昨天|去年|上午|最近|year|year month",
    "link": "但是|所以|而且|后来|同时",
    "say": "说|认为|表示|发现|指出",
}
_SURNAMES = "王李张刘陈杨黄赵周吴徐孙马朱胡林"
_GIVEN = "伟芳娜敏静丽强磊军洋勇艳杰涛明超秀兰霞平刚桂英华玉萍红建文辉"


def rows(count: int, seed: int = 0) -> pa.Table:
    """`count` rows of spaced `text`."""
    draw = random.Random(seed)
    made_up = {
        "surname": lambda: draw.choice(_SURNAMES),
        "given": lambda: "".join(draw.choices(_GIVEN, k=draw.choice([1, 2, 2]))),
        "number": lambda: str(draw.randint(2, 500)),
        "percent": lambda: f"{draw.uniform(0.1, 30):.1f}%",
        "year": lambda: f"{draw.randint(1980, 2030)}年",
        "month": lambda: f"{draw.randint(1, 12)}月",
    }

    def expand(symbol: str) -> str:
        if symbol in _GRAMMAR:
            return " ".join(map(expand, draw.choice(_GRAMMAR[symbol].split("|")).split()))
        return made_up[symbol]() if symbol in made_up else symbol

    return pa.table({"text": pa.array([expand("sentence") for _ in range(count)], pa.string())})
